#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_watch.h"
#include "llm/media.h"
#include "runtime/backend.h"
#include "vision/picture_cache.h"

namespace minnow::vision {

/// The output of every tower: the rows of one pass, in any shape.
inline constexpr const char* kRowsOutput = "image_embeds";

/// A vision network that is not loaded yet, and where to run it.
struct Tower {
  std::string name;              // Of its file, for messages.
  std::function<Graph()> build;  // Called at the first picture.
  std::shared_ptr<Backend> backend;
  bool fuse = true;
  LoadOptions load;  // Its monitor is not kept: loading reports to that of the first encode().
  std::shared_ptr<FileWatch> files = std::make_shared<FileWatch>();  // The tower's join these.
  int64_t cache_bytes = 64 << 20;
};

/// What the encoders of all families share. The tower is loaded at the first picture, so that text
/// pays nothing for it. One picture is encoded at a time, and the results are cached by content.
class TowerEncoder : public llm::MediaEncoder {
 public:
  [[nodiscard]] std::shared_ptr<const llm::MediaRows> encode(
      const image::Image& image, const Monitor& monitor, std::string_view cache_scope = {}) final;

 protected:
  /// The loaded tower, with working memory for the passes of one picture.
  class Passes {
   public:
    Passes(const Executable& tower, const Monitor& monitor);

    struct Input {
      std::string_view name;
      const void* data = nullptr;
    };

    [[nodiscard]] bool takes(std::string_view input) const;
    /// Sets how many passes the picture needs, for reports of progress. It starts as 1.
    void expect(int64_t count) { expected_ = count; }
    /// Inputs that the tower does not take are ignored.
    void run(std::span<const Input> inputs, std::span<const int64_t> symbols = {});
    /// Adds an output of the latest pass, if the tower has it, to `rows`. Throws kNumeric if a
    /// value is not finite.
    void append(std::string_view output, std::vector<float>& rows, float divisor = 1) const;

   private:
    const Graph& graph_;
    std::unique_ptr<Runner> runner_;
    const Monitor& monitor_;
    int64_t done_ = 0;
    int64_t expected_ = 1;
  };

  explicit TowerEncoder(Tower tower);

  /// The rows of a valid RGB picture.
  [[nodiscard]] virtual llm::MediaRows run(const image::Image& image, Passes& passes) const = 0;

 private:
  void load(const Monitor& monitor);
  [[nodiscard]] llm::MediaRows run_loaded(const image::Image& image, const Monitor& monitor) const;

  Tower tower_;
  PictureCache cache_;
  std::timed_mutex running_;  // One picture at a time, which bounds the memory in use.
  std::shared_ptr<const Executable> executable_;
};

}  // namespace minnow::vision
