#include "llm/media_feed.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <system_error>
#include <utility>

#include "base/memory_claims.h"

namespace minnow::llm {
namespace {

// For this long, a waiting caller notices neither a cancellation nor a new request.
constexpr std::chrono::milliseconds kLongestMediaWait(5);

}  // namespace

/// One call of MediaEncoder::encode on another thread, whose reports are kept until they are asked
/// for.
class MediaFeed::Encoding {
 public:
  Encoding(MediaEncoder& encoder, std::shared_ptr<const image::Image> image,
           std::string_view cache_scope) {
    try {
      result_ =
          std::async(std::launch::async, [this, &encoder, image = std::move(image), cache_scope] {
            // An empty claim tells replies that lack memory to wait for what the encoder frees.
            MemoryClaim claim;
            (void)claim.take(0);
            return encoder.encode(*image, recorder(), cache_scope);
          });
    } catch (const std::system_error& error) {
      throw Error(ErrorCode::kOutOfMemory, "cannot start a thread: {}", error.what());
    }
  }
  ~Encoding() { stop_.cancel(); }

  [[nodiscard]] bool ends_within(std::chrono::milliseconds time) const {
    return result_.wait_for(time) == std::future_status::ready;
  }

  /// Passes the reports on, and a cancellation back. True means that the encoder has ended.
  [[nodiscard]] bool relay(const Monitor& monitor) {
    const bool ended =
        ends_within({});  // Asked first, so that no report comes after the last call.
    if (monitor.cancel != nullptr && monitor.cancel->cancelled()) {
      stop_.cancel();
      return ended;
    }
    std::unique_lock lock(mutex_);
    const std::vector<Report> reports = std::exchange(reports_, {});
    lock.unlock();
    for (const Report& report : reports) report(monitor);
    return ended;
  }

  [[nodiscard]] std::shared_ptr<const MediaRows> take() { return result_.get(); }

 private:
  using Report = std::function<void(const Monitor&)>;

  Monitor recorder() {
    const auto on_progress = [this](const Progress& now) {
      keep([now, task = std::string(now.task)](const Monitor& monitor) {
        monitor.report({task, now.done, now.total, now.in_bytes});
      });
    };
    const auto on_warning = [this](std::string_view message) {
      keep([text = std::string(message)](const Monitor& monitor) { monitor.warn(text); });
    };
    return {.on_progress = on_progress, .on_warning = on_warning, .cancel = &stop_};
  }

  void keep(Report report) {
    const std::scoped_lock lock(mutex_);
    reports_.push_back(std::move(report));
  }

  CancelToken stop_;
  std::mutex mutex_;
  std::vector<Report> reports_;
  std::future<std::shared_ptr<const MediaRows>> result_;  // Last, since it joins the thread.
};

MediaFeed::MediaFeed(const Model& model, const Prompt& prompt, std::string_view cache_scope)
    : model_(model), prompt_(prompt), cache_scope_(cache_scope), encoded_(prompt.images.size()) {}

MediaFeed::~MediaFeed() = default;

bool MediaFeed::prepare(int64_t first, int64_t end, const Monitor& monitor) {
  if (encoding_) {
    if (!encoding_->relay(monitor)) return false;
    encoded_[in_hand_] = std::exchange(encoding_, nullptr)->take();
  }
  for (size_t i = 0; i < encoded_.size(); ++i) {
    const MediaSpan& span = prompt_.transcript.media[i];
    if (span.end() <= first) {
      encoded_[i].reset();
    } else if (span.first < end && !encoded_[i]) {
      check_cancel(monitor.cancel);
      encoding_ = std::make_unique<Encoding>(model_.vision(), prompt_.images[i], cache_scope_);
      in_hand_ = i;
      return false;
    }
  }
  return true;
}

void MediaFeed::wait() const {
  if (encoding_) (void)encoding_->ends_within(kLongestMediaWait);
}

std::span<const EmbeddedRows> MediaFeed::rows(int64_t first, int64_t end) {
  const int64_t width = model_.architecture().width;
  segment_rows_.clear();
  for (size_t i = 0; i < encoded_.size(); ++i) {
    const MediaSpan& span = prompt_.transcript.media[i];
    if (span.end() <= first || span.first >= end) continue;
    MINNOW_ASSERT(encoded_[i] != nullptr);
    const std::span<const float> values = encoded_[i]->embeddings;
    const std::span<const float> deepstack = encoded_[i]->deepstack;
    int64_t earlier = 0;  // The encoded rows that belong to earlier ranges.
    for (const RowRange& range : span.layout->embedded) {
      const int64_t start = span.first + range.first;
      const int64_t from = std::max(first, start);
      const int64_t to = std::min(end, start + range.count);
      const int64_t skipped = (earlier + from - start) * width;
      earlier += range.count;
      MINNOW_ASSERT(earlier * width <= std::ssize(values));
      if (from >= to) continue;
      segment_rows_.push_back(
          {.first = from - first,
           .values = values.subspan(skipped, (to - from) * width),
           .deepstack = deepstack.empty() ? deepstack : deepstack.subspan(skipped),
           .deepstack_stride = std::ssize(values)});
    }
  }
  return segment_rows_;
}

void MediaFeed::clear() {
  encoding_.reset();
  std::ranges::fill(encoded_, nullptr);
}

}  // namespace minnow::llm
