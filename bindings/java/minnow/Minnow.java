package minnow;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * Minnow's C API for Java and Kotlin. Options, requests and replies are the JSON objects of
 * docs/api.md. Calls block, so on Android make them off the main thread.
 */
public final class Minnow {
  static {
    System.loadLibrary("minnow_jni");
  }

  private Minnow() {}

  /** Its message names the cause; {@code status} is the C API's code. */
  public static final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1;
    public static final int CANCELLED = 10;
    public final int status;

    private Failure(int status, byte[] message) {
      super(text(message));
      this.status = status;
    }
  }

  /**
   * One call's link to its caller. Override what you need: those methods run on the calling thread,
   * and if one throws, the call stops and the exception comes out of it.
   */
  public static class Listener {
    private long cancelHandle; // Of the call in progress.
    private boolean cancelled;

    public void onProgress(String task, long done, long total) {}

    public void onWarning(String message) {}

    public void onText(String text, boolean isReasoning) {}

    /** Stops the call, from any thread, even if it has yet to begin. */
    public final synchronized void cancel() {
      cancelled = true;
      if (cancelHandle != 0) requestCancel(cancelHandle);
    }

    // JNI's own strings are not UTF-8, so text crosses as bytes.

    private synchronized void attach(long handle) {
      cancelHandle = handle;
      if (cancelled) cancel();
    }

    private void progress(byte[] task, long done, long total) {
      onProgress(text(task), done, total);
    }

    private void warning(byte[] message) {
      onWarning(text(message));
    }

    private void piece(byte[] piece, boolean isReasoning) {
      onText(text(piece), isReasoning);
    }
  }

  /** RGBA bytes, row by row from the top, not premultiplied. */
  public static final class Picture {
    public final int width;
    public final int height;
    public final byte[] rgba;

    public Picture(int width, int height, byte[] rgba) {
      if (width < 1 || height < 1 || (long) width * height != rgba.length / 4 || rgba.length % 4 != 0) {
        throw new IllegalArgumentException(width + " x " + height + " RGBA pixels are not " + rgba.length + " bytes");
      }
      this.width = width;
      this.height = height;
      this.rgba = rgba;
    }
  }

  /** An object of the C API. Closing it waits for the calls that are using it. */
  public abstract static class Handle implements AutoCloseable {
    private final ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
    private final LongConsumer free;
    private long address;

    private Handle(long address, LongConsumer free) {
      this.address = address;
      this.free = free;
    }

    final <T> T use(LongFunction<T> call) {
      lock.readLock().lock();
      try {
        if (address == 0) throw new IllegalStateException("it has been closed");
        return call.apply(address);
      } finally {
        lock.readLock().unlock();
      }
    }

    @Override
    public final void close() {
      if (lock.getReadHoldCount() > 0) throw new IllegalStateException("closed from its own listener");
      lock.writeLock().lock();
      try {
        if (address != 0) free.accept(address);
        address = 0;
      } finally {
        lock.writeLock().unlock();
      }
    }
  }

  /** A chat model, which threads may share. Here and below, a listener may be null. */
  public static final class Model extends Handle {
    public Model(String name, String options, Listener listener) {
      super(loadModel(bytes(name), bytes(options), listener), Minnow::freeModel);
    }

    public String describe() {
      return text(use(Minnow::describeModel));
    }
  }

  /** Serves one call at a time, and runs only what is new since its earlier ones. */
  public static final class Chat extends Handle {
    public Chat(Model model, Listener listener) {
      super(model.use(address -> newChat(address, listener)), Minnow::freeChat);
    }

    /** A message's part {"type": "image", "image": N} stands for pictures[N]. */
    public String reply(String request, Listener listener, Picture... pictures) {
      for (Picture picture : pictures) java.util.Objects.requireNonNull(picture, "a picture is null");
      return text(use(address -> replyTo(address, bytes(request), pictures.clone(), listener)));
    }
  }

  /** An image model, which serves one call at a time. An empty name means Qwen-Image 2.1. */
  public static final class Painter extends Handle {
    public Painter(String name, String options, Listener listener) {
      super(loadPainter(bytes(name), bytes(options), listener), Minnow::freePainter);
    }

    public Picture render(String request, Listener listener) {
      return use(address -> renderWith(address, bytes(request), listener));
    }
  }

  private static byte[] bytes(String text) {
    if (text.indexOf('\0') >= 0) throw new IllegalArgumentException("a string holds a zero character");
    return text.getBytes(UTF_8);
  }

  private static String text(byte[] bytes) {
    return new String(bytes, UTF_8);
  }

  private static native void requestCancel(long cancel);

  private static native long loadModel(byte[] name, byte[] options, Listener listener);

  private static native byte[] describeModel(long model);

  private static native void freeModel(long model);

  private static native long newChat(long model, Listener listener);

  private static native byte[] replyTo(long chat, byte[] request, Picture[] pictures, Listener listener);

  private static native void freeChat(long chat);

  private static native long loadPainter(byte[] name, byte[] options, Listener listener);

  private static native Picture renderWith(long painter, byte[] request, Listener listener);

  private static native void freePainter(long painter);
}
