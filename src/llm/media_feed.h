#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/monitor.h"
#include "llm/forward.h"
#include "llm/prompt.h"

namespace minnow::llm {

/// Supplies the rows of one prompt's pictures as the prompt is read. Each picture is encoded on a
/// thread of its own, so that the caller can go on with other replies:
///
///   while (!feed.prepare(0, 512, monitor)) { /* Other work, or feed.wait(). */ }
///   segment.embedded = feed.rows(0, 512);
///
/// One thread at a time may use it. The arguments of the constructor must outlive it.
class MediaFeed {
 public:
  MediaFeed(const Model& model, const Prompt& prompt, std::string_view cache_scope);
  ~MediaFeed();

  /// Whether all the pictures in rows [first, end) are encoded. If not, one is being encoded, and
  /// the call is to be repeated. It does not block. `monitor` hears of the encoding here, on the
  /// caller's thread, and can cancel it; what the encoder threw is thrown here too.
  [[nodiscard]] bool prepare(int64_t first, int64_t end, const Monitor& monitor);
  [[nodiscard]] bool busy() const { return encoding_ != nullptr; }
  /// Returns when the picture in hand is encoded, or after a few milliseconds.
  void wait() const;

  /// For a segment of rows that have been prepared. It is valid until the next call.
  [[nodiscard]] std::span<const EmbeddedRows> rows(int64_t first, int64_t end);

  /// Frees the rows. If it is busy, this stops the encoder, and waits for its op in progress.
  void clear();

 private:
  class Encoding;

  const Model& model_;
  const Prompt& prompt_;
  std::string_view cache_scope_;
  std::vector<std::shared_ptr<const MediaRows>> encoded_;  // By picture, while in use.
  std::unique_ptr<Encoding> encoding_;
  size_t in_hand_ = 0;  // The picture that `encoding_` is of.
  std::vector<EmbeddedRows> segment_rows_;
};

}  // namespace minnow::llm
