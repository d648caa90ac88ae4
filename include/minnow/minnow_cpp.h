// A thin C++20 wrapper of minnow.h: ownership, exceptions and std::function, and nothing more.
#ifndef MINNOW_MINNOW_CPP_H
#define MINNOW_MINNOW_CPP_H

#include <minnow/minnow.h>

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::v1 {

class Failure : public std::runtime_error {
 public:
  explicit Failure(minnow_status status)
      : std::runtime_error(minnow_last_error()), status_(status) {}
  [[nodiscard]] minnow_status status() const { return status_; }

 private:
  minnow_status status_;
};

namespace detail {

inline void check(minnow_status status) {
  if (status != MINNOW_OK) throw Failure(status);
}

template <auto kFree>
struct Deleter {
  template <typename T>
  void operator()(T* object) const {
    kFree(object);
  }
};

template <typename T, auto kFree = minnow_free>
using Owned = std::unique_ptr<T, Deleter<kFree>>;

}  // namespace detail

/// Copies share one request.
class Cancel {
 public:
  Cancel() {
    minnow_cancel* made = nullptr;
    detail::check(minnow_cancel_new(&made));
    handle_.reset(made, minnow_cancel_free);
  }
  void request() const { minnow_cancel_request(handle_.get()); }
  void reset() const { minnow_cancel_reset(handle_.get()); }
  [[nodiscard]] minnow_cancel* get() const { return handle_.get(); }

 private:
  std::shared_ptr<minnow_cancel> handle_;
};

/// If a callback throws, `cancel` is requested, and the exception comes out of the call.
struct Callbacks {
  Cancel cancel;
  std::function<void(std::string_view task, int64_t done, int64_t total)> on_progress;
  std::function<void(std::string_view message)> on_warning;
  std::function<void(std::string_view text, bool is_reasoning)> on_text;
};

namespace detail {

// Carries Callbacks through one call of the C API.
class Bridge {
 public:
  explicit Bridge(const Callbacks& callbacks) : callbacks_(callbacks) {}

  template <typename Call>
  void run(const Call& call) {
    const minnow_callbacks plain{
        sizeof(minnow_callbacks),
        this,
        callbacks_.cancel.get(),
        [](void* self, const char* task, int64_t done, int64_t total) {
          static_cast<Bridge*>(self)->forward(&Callbacks::on_progress, task, done, total);
        },
        [](void* self, const char* message) {
          static_cast<Bridge*>(self)->forward(&Callbacks::on_warning, message);
        },
        [](void* self, const char* text, size_t length, int is_reasoning) {
          static_cast<Bridge*>(self)->forward(&Callbacks::on_text, std::string_view(text, length),
                                              is_reasoning != 0);
        }};
    const minnow_status status = call(&plain);
    if (thrown_) std::rethrow_exception(thrown_);
    check(status);
  }

 private:
  template <typename Member, typename... Args>
  void forward(Member member, Args... args) {
    try {
      if (callbacks_.*member && !thrown_) (callbacks_.*member)(args...);
    } catch (...) {
      thrown_ = std::current_exception();
      callbacks_.cancel.request();
    }
  }

  const Callbacks& callbacks_;
  std::exception_ptr thrown_;
};

// Runs `call(callbacks, &result)`, and owns the result even if a callback threw.
template <typename T, auto kFree, typename Call>
Owned<T, kFree> make(const Callbacks& callbacks, const Call& call) {
  Owned<T, kFree> owned;
  Bridge(callbacks).run([&](const minnow_callbacks* plain) {
    T* result = nullptr;
    const minnow_status status = call(plain, &result);
    owned.reset(result);
    return status;
  });
  return owned;
}

}  // namespace detail

/// Pixels that the library returned.
class Picture {
 public:
  [[nodiscard]] static Picture decode(std::string_view file) {
    minnow_image image{};
    detail::check(minnow_image_decode(file.data(), file.size(), &image));
    return Picture(image);
  }
  explicit Picture(const minnow_image& image = {}) : image_(image), pixels_(image.pixels) {}

  [[nodiscard]] const minnow_image& image() const { return image_; }
  void save(const std::string& path) const {
    detail::check(minnow_image_save(&image_, path.c_str()));
  }

 private:
  minnow_image image_;
  detail::Owned<const uint8_t> pixels_;
};

class Model {
 public:
  explicit Model(const std::string& name, const std::string& options = "{}",
                 const Callbacks& callbacks = {})
      : handle_(
            detail::make<minnow_model, minnow_model_free>(callbacks, [&](auto* plain, auto** out) {
              return minnow_model_load(name.c_str(), options.c_str(), plain, out);
            })) {}

  [[nodiscard]] std::string describe() const {
    char* facts = nullptr;
    detail::check(minnow_model_describe(get(), &facts));
    return detail::Owned<char>(facts).get();
  }

  [[nodiscard]] std::vector<int32_t> tokenize(std::string_view text) const {
    int32_t* ids = nullptr;
    size_t count = 0;
    detail::check(minnow_model_tokenize(get(), text.data(), text.size(), &ids, &count));
    const detail::Owned<int32_t> owned(ids);
    return {ids, ids + count};
  }

  [[nodiscard]] const minnow_model* get() const { return handle_.get(); }

 private:
  detail::Owned<minnow_model, minnow_model_free> handle_;
};

class Chat {
 public:
  explicit Chat(const Model& model, const Callbacks& callbacks = {})
      : handle_(detail::make<minnow_chat, minnow_chat_free>(
            callbacks,
            [&](auto* plain, auto** out) { return minnow_chat_new(model.get(), plain, out); })) {}

  std::string reply(const std::string& request, std::span<const minnow_image> images = {},
                    const Callbacks& callbacks = {}) {
    const auto call = [&](const minnow_callbacks* plain, char** out) {
      return minnow_chat_reply(handle_.get(), request.c_str(), images.data(), images.size(), plain,
                               out);
    };
    return detail::make<char, minnow_free>(callbacks, call).get();
  }

 private:
  detail::Owned<minnow_chat, minnow_chat_free> handle_;
};

/// Embeddings that the library returned.
class Vectors {
 public:
  explicit Vectors(const minnow_vectors& vectors = {})
      : vectors_(vectors), values_(vectors.values) {}

  [[nodiscard]] const minnow_vectors& get() const { return vectors_; }
  [[nodiscard]] std::span<const float> operator[](size_t index) const {
    return {vectors_.values + index * vectors_.dimensions, vectors_.dimensions};
  }

 private:
  minnow_vectors vectors_;
  detail::Owned<const float> values_;
};

class Encoder {
 public:
  explicit Encoder(const std::string& name, const std::string& options = "{}",
                   const Callbacks& callbacks = {})
      : handle_(detail::make<minnow_encoder, minnow_encoder_free>(
            callbacks, [&](auto* plain, auto** out) {
              return minnow_encoder_load(name.c_str(), options.c_str(), plain, out);
            })) {}

  [[nodiscard]] std::string describe() const {
    char* facts = nullptr;
    detail::check(minnow_encoder_describe(handle_.get(), &facts));
    return detail::Owned<char>(facts).get();
  }

  [[nodiscard]] Vectors embed(const std::string& request, const Callbacks& callbacks = {}) const {
    Vectors vectors;
    detail::Bridge(callbacks).run([&](const minnow_callbacks* plain) {
      minnow_vectors made{};
      const minnow_status status =
          minnow_encoder_embed(handle_.get(), request.c_str(), plain, &made);
      vectors = Vectors(made);
      return status;
    });
    return vectors;
  }

  [[nodiscard]] std::string rerank(const std::string& request,
                                   const Callbacks& callbacks = {}) const {
    const auto call = [&](const minnow_callbacks* plain, char** out) {
      return minnow_encoder_rerank(handle_.get(), request.c_str(), plain, out);
    };
    return detail::make<char, minnow_free>(callbacks, call).get();
  }

 private:
  detail::Owned<minnow_encoder, minnow_encoder_free> handle_;
};

class Painter {
 public:
  /// An empty name means the published Qwen-Image 2.1.
  explicit Painter(const std::string& name = "", const std::string& options = "{}",
                   const Callbacks& callbacks = {})
      : handle_(detail::make<minnow_painter, minnow_painter_free>(
            callbacks, [&](auto* plain, auto** out) {
              return minnow_painter_load(name.c_str(), options.c_str(), plain, out);
            })) {}

  [[nodiscard]] Picture render(const std::string& request, const Callbacks& callbacks = {}) {
    return edit(request, {}, callbacks);
  }

  [[nodiscard]] Picture edit(const std::string& request, const std::vector<minnow_image>& images,
                             const Callbacks& callbacks = {}) {
    Picture picture;
    detail::Bridge(callbacks).run([&](const minnow_callbacks* plain) {
      minnow_image image{};
      const minnow_status status = minnow_painter_edit(handle_.get(), request.c_str(),
                                                       images.data(), images.size(), plain, &image);
      picture = Picture(image);
      return status;
    });
    return picture;
  }

 private:
  detail::Owned<minnow_painter, minnow_painter_free> handle_;
};

}  // namespace minnow::v1

#endif
