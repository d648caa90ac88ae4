// The native methods of minnow.Minnow. A handle is the address of a wrapper from minnow_cpp.h.

#include <jni.h>
#include <minnow/minnow_cpp.h>

#include <deque>

namespace {

using namespace minnow::v1;

// A Java exception is pending, and will be thrown once the native method returns.
struct Pending : std::exception {};

void check_java(JNIEnv* env) {
  if (env->ExceptionCheck() != 0) throw Pending();
}

template <typename T>
T& from_handle(jlong handle) {
  return *reinterpret_cast<T*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

std::string from_java(JNIEnv* env, jbyteArray array) {
  std::string bytes(env->GetArrayLength(array), '\0');
  env->GetByteArrayRegion(array, 0, static_cast<jsize>(bytes.size()),
                          reinterpret_cast<jbyte*>(bytes.data()));
  return bytes;
}

jbyteArray to_java(JNIEnv* env, std::string_view bytes) {
  jbyteArray array = env->NewByteArray(static_cast<jsize>(bytes.size()));
  check_java(env);
  env->SetByteArrayRegion(array, 0, static_cast<jsize>(bytes.size()),
                          reinterpret_cast<const jbyte*>(std::to_address(bytes.begin())));
  return array;
}

// Connects a Listener, which may be null, to one call.
class Attached {
 public:
  Attached(JNIEnv* env, jobject listener) : env_(env), listener_(listener) {
    if (listener == nullptr) return;
    type_ = env->FindClass("minnow/Minnow$Listener");
    attach(reinterpret_cast<jlong>(&callbacks.cancel));
    callbacks.on_progress = [this](std::string_view task, jlong done, jlong total) {
      tell("progress", "([BJJ)V", task, done, total);
    };
    callbacks.on_warning = [this](std::string_view message) { tell("warning", "([B)V", message); };
    callbacks.on_text = [this](std::string_view text, bool is_reasoning) {
      tell("piece", "([BZ)V", text, is_reasoning ? JNI_TRUE : JNI_FALSE);
    };
  }

  ~Attached() {
    if (listener_ == nullptr) return;
    // Java cannot be called while an exception is pending.
    jthrowable pending = env_->ExceptionOccurred();
    env_->ExceptionClear();
    attach(0);
    if (pending != nullptr) env_->Throw(pending);
  }

  Attached(const Attached&) = delete;
  Attached& operator=(const Attached&) = delete;

  Callbacks callbacks;

 private:
  void attach(jlong cancel) const {
    env_->CallVoidMethod(listener_, env_->GetMethodID(type_, "attach", "(J)V"), cancel);
    env_->ExceptionCheck();
  }

  template <typename... Args>
  void tell(const char* method, const char* signature, std::string_view text, Args... args) const {
    jbyteArray bytes = to_java(env_, text);
    env_->CallVoidMethod(listener_, env_->GetMethodID(type_, method, signature), bytes, args...);
    env_->DeleteLocalRef(bytes);
    check_java(env_);
  }

  JNIEnv* env_;
  jobject listener_;
  jclass type_ = nullptr;
};

void throw_failure(JNIEnv* env, minnow_status status, const char* message) try {
  jclass type = env->FindClass("minnow/Minnow$Failure");
  jobject failure = env->NewObject(type, env->GetMethodID(type, "<init>", "(I[B)V"),
                                   static_cast<jint>(status), to_java(env, message));
  if (failure != nullptr) env->Throw(static_cast<jthrowable>(failure));
} catch (const Pending&) {
  return;
}

// Runs `body(callbacks)`, and turns what it throws into a Java exception.
template <typename Body>
auto with_listener(JNIEnv* env, jobject listener, const Body& body) -> decltype(body(Callbacks{})) {
  try {
    const Attached attached(env, listener);
    return body(attached.callbacks);
  } catch (const Pending&) {
    return {};
  } catch (const Failure& failure) {
    throw_failure(env, failure.status(), failure.what());
  } catch (const std::exception& error) {
    throw_failure(env, MINNOW_OUT_OF_MEMORY, error.what());
  }
  return {};
}

template <typename T>
jlong load(JNIEnv* env, jbyteArray name, jbyteArray options, jobject listener) {
  return with_listener(env, listener, [&](const Callbacks& callbacks) {
    return reinterpret_cast<jlong>(new T(from_java(env, name), from_java(env, options), callbacks));
  });
}

}  // namespace

extern "C" {

JNIEXPORT void Java_minnow_Minnow_requestCancel(JNIEnv*, jclass, jlong cancel) {
  from_handle<Cancel>(cancel).request();
}

JNIEXPORT jlong Java_minnow_Minnow_loadModel(JNIEnv* env, jclass, jbyteArray name,
                                             jbyteArray options, jobject listener) {
  return load<Model>(env, name, options, listener);
}

JNIEXPORT jbyteArray Java_minnow_Minnow_describeModel(JNIEnv* env, jclass, jlong model) {
  return with_listener(env, nullptr, [&](const Callbacks&) {
    return to_java(env, from_handle<Model>(model).describe());
  });
}

JNIEXPORT void Java_minnow_Minnow_freeModel(JNIEnv*, jclass, jlong model) {
  delete &from_handle<Model>(model);
}

JNIEXPORT jlong Java_minnow_Minnow_newChat(JNIEnv* env, jclass, jlong model, jobject listener) {
  return with_listener(env, listener, [&](const Callbacks& callbacks) {
    return reinterpret_cast<jlong>(new Chat(from_handle<Model>(model), callbacks));
  });
}

JNIEXPORT jbyteArray Java_minnow_Minnow_replyTo(JNIEnv* env, jclass, jlong chat, jbyteArray request,
                                                jobjectArray pictures, jobject listener) {
  return with_listener(env, listener, [&](const Callbacks& callbacks) {
    jclass type = env->FindClass("minnow/Minnow$Picture");
    std::deque<std::string> pixels;
    std::vector<minnow_image> images;
    for (jsize index = 0; index < env->GetArrayLength(pictures); ++index) {
      jobject picture = env->GetObjectArrayElement(pictures, index);
      jobject rgba = env->GetObjectField(picture, env->GetFieldID(type, "rgba", "[B"));
      pixels.push_back(from_java(env, static_cast<jbyteArray>(rgba)));
      images.push_back({env->GetIntField(picture, env->GetFieldID(type, "width", "I")),
                        env->GetIntField(picture, env->GetFieldID(type, "height", "I")), 4,
                        reinterpret_cast<const uint8_t*>(pixels.back().data())});
      env->DeleteLocalRef(rgba);
      env->DeleteLocalRef(picture);
    }
    return to_java(env, from_handle<Chat>(chat).reply(from_java(env, request), images, callbacks));
  });
}

JNIEXPORT void Java_minnow_Minnow_freeChat(JNIEnv*, jclass, jlong chat) {
  delete &from_handle<Chat>(chat);
}

JNIEXPORT jlong Java_minnow_Minnow_loadPainter(JNIEnv* env, jclass, jbyteArray name,
                                               jbyteArray options, jobject listener) {
  return load<Painter>(env, name, options, listener);
}

JNIEXPORT jobject Java_minnow_Minnow_renderWith(JNIEnv* env, jclass, jlong painter,
                                                jbyteArray request, jobject listener) {
  return with_listener(env, listener, [&](const Callbacks& callbacks) {
    const Picture picture =
        from_handle<Painter>(painter).render(from_java(env, request), callbacks);
    const minnow_image& image = picture.image();
    const size_t size = static_cast<size_t>(image.width) * image.height * image.channels;
    jbyteArray rgba = to_java(env, {reinterpret_cast<const char*>(image.pixels), size});
    jclass type = env->FindClass("minnow/Minnow$Picture");
    return env->NewObject(type, env->GetMethodID(type, "<init>", "(II[B)V"), image.width,
                          image.height, rgba);
  });
}

JNIEXPORT void Java_minnow_Minnow_freePainter(JNIEnv*, jclass, jlong painter) {
  delete &from_handle<Painter>(painter);
}

}  // extern "C"
