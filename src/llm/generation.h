#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "base/stopwatch.h"
#include "llm/chooser.h"
#include "llm/forward.h"
#include "llm/media_feed.h"
#include "llm/prefix_cache.h"
#include "llm/prompt.h"
#include "llm/reply.h"
#include "llm/reply_memory.h"
#include "llm/reply_writer.h"

namespace minnow::llm {

/// One reply in progress, as a state machine: it says what segment it needs run next, and consumes
/// the result. Batch drives any number of them.
///
/// Drafts are verified by sampling from each row in turn until the sample differs from the draft,
/// so the reply is the same with any drafter or none.
class Generation {
 public:
  /// Throws kContextFull, kOutOfMemory or kInvalidArgument at once, and otherwise does no work: it
  /// may be made on any thread, and first looks into `cache`, which must outlive it, when it is
  /// first run.
  Generation(PrefixCache& cache, Prompt prompt, const ReplyOptions& options, Monitor monitor = {});

  [[nodiscard]] bool finished() const { return phase_ == Phase::kFinished; }
  [[nodiscard]] bool decoding() const { return phase_ == Phase::kDecoding; }
  [[nodiscard]] const CancelToken* cancel_token() const { return monitor_.cancel; }
  [[nodiscard]] const std::string& cache_scope() const { return cache_scope_; }
  /// Of the prompt: the rows that the cache supplied, and those that are still to be read. Neither
  /// changes when a reply that was suspended reads its text again.
  [[nodiscard]] int64_t cached_rows() const { return cached_rows_; }
  [[nodiscard]] int64_t unread_rows() const { return prompt_rows_ - read_rows_; }

  /// Once it has finished: the reply, or else it throws what it failed with.
  [[nodiscard]] Reply take_reply();

  /// Gets the memory for its next pass, or returns false and may be asked again. A caller that can
  /// wait calls it before next_segment(), which otherwise throws shortage().
  [[nodiscard]] bool claim_memory();
  [[nodiscard]] Error shortage() const;
  /// Whether other replies, of any model, hold memory that they will give back.
  [[nodiscard]] bool has_rivals() const { return growth_.has_rivals(); }
  /// Frees its state between two passes. When it is next run it reads its text again, and goes on
  /// exactly as it would have.
  void suspend();

  /// Whether it can take part in a pass with up to `max_rows` rows. It cannot while its state is
  /// being read from the disk, or a picture in those rows is being encoded, which this sets going
  /// on other threads; nor once it has finished, which it does here if the encoding fails.
  [[nodiscard]] bool ready(int64_t max_rows);
  /// For a caller with nothing else to do: waits a moment for it to become ready.
  void await_media() const { fetch_ ? fetch_->wait() : media_.wait(); }

  /// Once it is ready: its part of the next pass, of 1 to `max_rows` rows. It stays valid until
  /// consume().
  [[nodiscard]] PassSegment next_segment(int64_t max_rows);
  /// `segment` is the place that it had in the pass; `shared` is whether there were others.
  void consume(const Forward& forward, int segment, bool shared);
  /// Ends it after an exception from these methods or from its pass. A cancellation
  /// leaves a reply and keeps what was prefilled.
  void abandon(const std::exception_ptr& error);
  /// Call instead after a pass failed that it shared, since the fault may be another's.
  void retry_alone();
  /// Whether its next pass must have no other segment.
  [[nodiscard]] bool runs_alone() const { return first_row_ < alone_until_; }

 private:
  /// kRereading is for a reply that was suspended while decoding.
  enum class Phase : uint8_t { kWaiting, kPrefilling, kDecoding, kRereading, kFinished };

  bool start();
  void plan_reading();
  bool take_fetched_state();
  void report_reading() const;
  bool grow();
  PassSegment prefill_segment(int64_t max_rows);
  PassSegment decode_segment(int64_t max_rows);
  PassSegment segment_of(std::span<const TokenId> tokens);
  void draft(int limit);
  void consume_prefill(const Forward& forward, int segment);
  void consume_decode(const Forward& forward, int segment, bool shared);
  std::optional<TokenId> emit(const Forward& forward, int segment, int64_t row);
  void commit(const Forward& forward, int segment, int64_t rows);
  template <typename Use>
  void use_drafter(const Use& use);
  void keep_state(bool is_checkpoint = false);
  void finish(FinishReason reason);
  void release();

  [[nodiscard]] Position position_of(int64_t row) const;
  /// The state's length once it has read all that it must before it decodes.
  [[nodiscard]] int64_t reading_end() const {
    return prompt_.transcript.size() - (phase_ == Phase::kRereading ? 1 : 0);
  }
  [[nodiscard]] int64_t tokens_left() const { return end_ - prompt_.transcript.size(); }
  [[nodiscard]] ReplyStats& stats() { return writer_.reply().stats; }

  PrefixCache& cache_;
  const Model& model_;
  Prompt prompt_;  // Its transcript grows with the reply.
  std::string cache_scope_;
  Monitor monitor_;
  ReplyWriter writer_;
  Chooser chooser_;
  bool delivers_logits_;
  int64_t prompt_rows_;
  int64_t end_ = 0;  // The transcript's length at the token limit.

  Phase phase_ = Phase::kWaiting;
  ReplyMemory growth_;
  Memory memory_;
  std::unique_ptr<DiskCache::Fetch> fetch_;
  int64_t shared_rows_ = 0;  // With any earlier prompt.
  int64_t saved_rows_ = 0;   // The length at which it last offered its state to the disk.
  MediaFeed media_;
  std::vector<int64_t> checkpoints_;  // Those still ahead, the nearest last.
  int64_t next_claim_ = 0;            // The row at which it next takes memory.
  int64_t alone_until_ = 0;
  int64_t cached_rows_ = 0;
  int64_t read_rows_ = 0;  // Of the prompt, with those that were cached.
  std::optional<FinishReason> ending_;
  std::exception_ptr failure_;
  Stopwatch clock_;  // Of the phase.

  // The segment in flight.
  int64_t first_row_ = 0;
  std::vector<TokenId> tokens_;
  std::vector<TokenId> drafts_;
  std::vector<Position> positions_;
  double draft_seconds_ = 0;
};

}  // namespace minnow::llm
