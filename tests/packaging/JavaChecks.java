import minnow.Minnow;

/** Takes a chat bundle that sees pictures, and an image bundle. */
public final class JavaChecks {
  private static final String ENDLESS = "{\"prompt\": \"a\", \"max_tokens\": 100000, \"ignore_eos\": true}";

  private static void check(boolean holds, String what) {
    if (!holds) throw new AssertionError(what);
  }

  private static RuntimeException thrownBy(Runnable action) {
    try {
      action.run();
    } catch (RuntimeException thrown) {
      return thrown;
    }
    throw new AssertionError("nothing was thrown");
  }

  private static Minnow.Listener onText(java.util.function.BiConsumer<Minnow.Listener, String> action) {
    return new Minnow.Listener() {
      @Override
      public void onText(String text, boolean isReasoning) {
        action.accept(this, text);
      }
    };
  }

  public static void main(String[] args) {
    RuntimeException missing = thrownBy(() -> new Minnow.Model("/no/such/place", "{}", null));
    check(missing instanceof Minnow.Failure && missing.getMessage().contains("/no/such/place"), "a failed load");

    Minnow.Model model = new Minnow.Model(args[0], "{}", null);
    check(model.describe().contains("\"sees_images\":true"), "facts");
    Minnow.Chat chat = new Minnow.Chat(model, null);
    model.close();

    String otter = "a\ud83e\udda6";
    StringBuilder streamed = new StringBuilder();
    chat.reply("{\"prompt\": \"a\", \"schema\": {\"const\": \"" + otter + "\"}}", onText((self, text) -> streamed.append(text)));
    check(streamed.toString().equals('"' + otter + '"'), "characters beyond 16 bits");

    check(chat.reply(ENDLESS, onText((self, text) -> new Thread(self::cancel).start())).contains("cancelled"), "cancelling");
    Minnow.Listener throwing = onText((self, text) -> Integer.parseInt("not a number"));
    check(thrownBy(() -> chat.reply(ENDLESS, throwing)) instanceof NumberFormatException, "a listener that throws");

    try (Minnow.Painter painter = new Minnow.Painter(args[1], "{}", null)) {
      Minnow.Picture picture = painter.render("{\"prompt\": \"a fish\", \"width\": 64, \"height\": 32, \"steps\": 2}", new Minnow.Listener());
      check(picture.width == 64 && picture.height == 32, "rendering");
      String about = "{\"messages\": [{\"role\": \"user\", \"content\": [{\"type\": \"image\", \"image\": 0}]}], \"max_tokens\": 1}";
      check(chat.reply(about, null, picture).contains("finish_reason"), "a picture in a chat");
    }

    chat.close();
    chat.close();
    check(thrownBy(() -> chat.reply(ENDLESS, null)) instanceof IllegalStateException, "use after closing");
    System.out.println("passed");
  }
}
