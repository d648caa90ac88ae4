#include "llm/generation.h"

#include <algorithm>
#include <new>
#include <utility>

#include "llm/checkpoints.h"

namespace minnow::llm {
namespace {

constexpr std::string_view kPrefillTask = "Reading the prompt";
// A shorter reply is read again sooner than its state is worth writing to the disk.
constexpr int64_t kLeastReplySaved = 64;

// A GPU sums a segment as short as a token and its drafts in another order than a longer one. So
// that a reply does not depend on how its prompt shared passes, no piece is cut that short.
int64_t least_piece(const Model& model) {
  constexpr int64_t kLongSegment = kMaxDraftDepth + 2;
  return model.backend()->name() != "cpu" && model.settings().chunk >= kLongSegment ? kLongSegment
                                                                                    : 1;
}

// How many of `unread` rows a pass takes, if it has room for `max_rows`.
int64_t piece_of(int64_t unread, int64_t max_rows, int64_t least) {
  const int64_t rows = std::max(max_rows, least);
  if (unread <= rows || unread < 2 * least) return unread;
  return std::min(rows, unread - least);
}

bool is_cancellation(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& thrown) {
    return thrown.code() == ErrorCode::kCancelled;
  } catch (...) {
    return false;
  }
}

}  // namespace

Generation::Generation(PrefixCache& cache, Prompt prompt, const ReplyOptions& options,
                       Monitor monitor)
    : cache_(cache),
      model_(*cache.model()),
      prompt_(std::move(prompt)),
      cache_scope_(options.cache_scope),
      monitor_(std::move(monitor)),
      writer_(model_.tokenizer(), prompt_, options),
      chooser_(model_, prompt_, options),
      delivers_logits_(options.on_delta && options.delivers_logits),
      prompt_rows_(prompt_.transcript.size()),
      growth_(model_),
      media_(model_, prompt_, cache_scope_) {
  check_fits(model_, prompt_);
  const int64_t limit = options.max_tokens.value_or(model_.settings().max_tokens);
  if (limit < 0)
    throw Error(ErrorCode::kInvalidArgument, "max_tokens must be 0 or more, not {}", limit);
  end_ = prompt_rows_ + std::min(limit, model_.context() - prompt_rows_);
  growth_.check_could_read(prompt_rows_);
}

Reply Generation::take_reply() {
  MINNOW_ASSERT(finished());
  if (failure_) std::rethrow_exception(failure_);
  return std::move(writer_.reply());
}

bool Generation::claim_memory() {
  // An encoder is stopped by ready(), which does not wait for it.
  if (!media_.busy()) check_cancel(monitor_.cancel);
  if (!memory_.state) return start();
  return first_row_ < next_claim_ || grow();
}

Error Generation::shortage() const {
  const int64_t length = prompt_.transcript.size();
  if (phase_ == Phase::kWaiting || phase_ == Phase::kPrefilling) {
    return growth_.prompt_shortage(length);
  }
  return {ErrorCode::kOutOfMemory,
          "out of memory: there is no room for more than {} tokens of prompt and reply; ask for "
          "fewer, or allow more memory",
          length};
}

void Generation::suspend() {
  if (decoding()) phase_ = Phase::kRereading;
  fetch_.reset();
  memory_ = {};
  growth_.release();
  first_row_ = 0;
}

void Generation::retry_alone() {
  alone_until_ = first_row_ + std::ssize(tokens_);
  if (memory_.state->length() != first_row_) suspend();
}

bool Generation::ready(int64_t max_rows) {
  if (finished()) return false;
  if (decoding() || (prompt_.images.empty() && cache_.disk() == nullptr)) return true;
  try {
    // The state comes first, since a picture whose rows are cached need not be encoded.
    if (!claim_memory()) throw shortage();
    if (fetch_ && !take_fetched_state()) return false;
    return media_.prepare(first_row_, first_row_ + std::max(max_rows, 2 * least_piece(model_) - 1),
                          monitor_);
  } catch (...) {
    abandon(std::current_exception());
    return false;
  }
}

PassSegment Generation::next_segment(int64_t max_rows) {
  MINNOW_ASSERT(!finished() && max_rows >= 1);
  if (!claim_memory()) throw shortage();
  model_.note_length(prompt_.transcript.size(), monitor_);
  return decoding() ? decode_segment(max_rows) : prefill_segment(max_rows);
}

void Generation::consume(const Forward& forward, int segment, bool shared) {
  if (decoding()) {
    consume_decode(forward, segment, shared);
  } else {
    consume_prefill(forward, segment);
  }
  if (ending_) finish(*ending_);
}

void Generation::abandon(const std::exception_ptr& error) {
  try {
    // A pass that was cut short may have emptied the state, or a callback left it out of step.
    if (memory_.state && memory_.state->length() != first_row_) memory_ = {};
    if (!is_cancellation(error)) std::rethrow_exception(error);
    finish(FinishReason::kCancelled);
  } catch (...) {
    failure_ = std::current_exception();
    release();
  }
}

// Gets a state, at first or after a suspension. If it returns false, it holds no memory.
bool Generation::start() {
  PrefixCache::Match match = cache_.resume(prompt_.transcript, cache_scope_);
  memory_ = std::move(match.memory);
  first_row_ = memory_.state->length();
  if (phase_ == Phase::kRereading && first_row_ == reading_end()) {
    phase_ = Phase::kDecoding;
    media_.clear();  // An encoder from before the suspension may still be running.
  }
  if (!grow()) {
    suspend();
    return false;
  }
  if (phase_ != Phase::kWaiting && phase_ != Phase::kPrefilling) return true;
  shared_rows_ = match.shared;
  saved_rows_ = first_row_;
  plan_reading();
  if (DiskCache* disk = cache_.disk()) {
    fetch_ = disk->fetch(prompt_.transcript, cache_scope_, first_row_);
  }
  if (phase_ == Phase::kPrefilling) return true;
  clock_ = {};
  phase_ = Phase::kPrefilling;
  stats().cached_tokens = cached_rows_ = read_rows_ = first_row_;
  report_reading();
  return true;
}

void Generation::plan_reading() {
  if (model_.can_cut_state() || (!cache_.enabled() && cache_.disk() == nullptr)) return;
  checkpoints_ = plan_checkpoints(model_, prompt_, first_row_, shared_rows_);
  std::ranges::reverse(checkpoints_);
}

// Goes on from whatever the disk has. False means that it is still being read.
bool Generation::take_fetched_state() {
  if (!fetch_->done()) return false;
  const DiskCache::Found found = std::exchange(fetch_, nullptr)->take();
  cache_.disk()->report_faults(monitor_);
  if (found.rows > 0) {
    memory_.state->restore(found.image, found.rows);
    tokens_.assign(prompt_.ids().begin() + first_row_, prompt_.ids().begin() + found.rows);
    const PassSegment restored = segment_of(tokens_);
    use_drafter([&](DraftPolicy& drafter) {
      drafter.commit(
          {.first = first_row_, .tokens = restored.tokens, .positions = restored.positions});
    });
    first_row_ = saved_rows_ = found.rows;
    growth_.note_written(first_row_);
    next_claim_ = first_row_;
    // After a suspension, the rows that it had read itself are not counted as cached.
    const int64_t gained = std::max<int64_t>(first_row_ - read_rows_, 0);
    read_rows_ += gained;
    stats().cached_tokens = cached_rows_ += gained;
    report_reading();
  }
  shared_rows_ = std::max(shared_rows_, found.shared);
  plan_reading();
  return true;
}

void Generation::report_reading() const {
  monitor_.report({kPrefillTask, read_rows_ - cached_rows_, prompt_rows_ - cached_rows_});
}

bool Generation::grow() {
  if (!decoding()) {
    // Each pass of a prompt asks again, since pictures and the drafter take memory too.
    if (!growth_.for_reading(*memory_.state, reading_end())) return false;
    next_claim_ = first_row_ + 1;
    return true;
  }
  const int64_t stretch = growth_.for_decoding(*memory_.state, tokens_left());
  if (stretch == 0) return false;
  next_claim_ = first_row_ + stretch;
  // So that the tokens in between allocate nothing.
  const int64_t tokens = std::min(tokens_left(), stretch + kMaxDraftDepth + 1);
  prompt_.transcript.ids.reserve(prompt_.transcript.size() + tokens);
  writer_.reserve(tokens);
  return true;
}

PassSegment Generation::prefill_segment(int64_t max_rows) {
  const int64_t length = reading_end();
  const int64_t unread = (checkpoints_.empty() ? length : checkpoints_.back()) - first_row_;
  int64_t end = first_row_ + piece_of(unread, max_rows, least_piece(model_));
  // Rows that see each other cannot be cut, so the segment ends with them. If they would make it
  // too long, they get the next one to themselves.
  std::optional<RowRange> mutual = prompt_.transcript.mutual_rows(first_row_, end);
  if (mutual) {
    end = mutual->first + mutual->count;
    if (mutual->first > first_row_ && end > first_row_ + max_rows) {
      end = mutual->first;
      mutual.reset();
    }
  }
  while (!checkpoints_.empty() && checkpoints_.back() < end) checkpoints_.pop_back();
  tokens_.assign(prompt_.ids().begin() + first_row_, prompt_.ids().begin() + end);
  PassSegment segment = segment_of(tokens_);
  if (mutual) segment.mutual_rows = std::min(mutual->count, end - first_row_);
  segment.embedded = media_.rows(first_row_, end);
  segment.logit_rows = end == prompt_.transcript.size() && tokens_left() > 0 ? 1 : 0;
  return segment;
}

PassSegment Generation::decode_segment(int64_t max_rows) {
  draft(static_cast<int>(std::min<int64_t>({kMaxDraftDepth, max_rows - 1, tokens_left()})));
  // A draft of the very last token is checked by the row before it, and needs no row of its own.
  const int64_t tentative =
      std::min(std::ssize(drafts_), static_cast<ptrdiff_t>(tokens_left() - 1));
  tokens_.assign(1, prompt_.ids().back());
  tokens_.insert(tokens_.end(), drafts_.begin(), drafts_.begin() + tentative);
  PassSegment segment = segment_of(tokens_);
  segment.logit_rows = tentative + 1;
  segment.tentative_rows = tentative;
  return segment;
}

PassSegment Generation::segment_of(std::span<const TokenId> tokens) {
  const int64_t rows = std::ssize(tokens);
  positions_.resize(rows);
  for (int64_t row = 0; row < rows; ++row) positions_[row] = position_of(first_row_ + row);
  const bool hidden =
      memory_.drafter && memory_.drafter->wants_hidden() && model_.architecture().hidden_width > 0;
  return {.state = memory_.state.get(),
          .tokens = tokens,
          .positions = positions_,
          .hidden_rows = hidden ? rows : 0};
}

// A decoder with one axis of positions gives each row its own, whatever a layout says.
Position Generation::position_of(int64_t row) const {
  if (model_.architecture().position_axes > 1) return prompt_.transcript.position(row);
  const auto position = static_cast<int32_t>(row);
  return {position, position, position};
}

template <typename Use>
void Generation::use_drafter(const Use& use) {
  if (!memory_.drafter) return;
  const Stopwatch clock;
  try {
    use(*memory_.drafter);
  } catch (const Error& error) {
    memory_.drafter.reset();
    monitor_.warn(fmt::format("going on without drafting: {}", error.what()));
  } catch (const std::bad_alloc&) {
    memory_.drafter.reset();
    monitor_.warn("going on without drafting: out of memory");
  }
  draft_seconds_ += clock.seconds();
}

void Generation::draft(int limit) {
  drafts_.clear();
  draft_seconds_ = 0;
  if (limit < 1) return;
  use_drafter([&](DraftPolicy& drafter) {
    drafter.draft({prompt_.ids(), position_of(first_row_), limit, &chooser_.sampler(),
                   chooser_.constraint(writer_), cache_scope_},
                  drafts_);
  });
  const auto unknown = [&](TokenId id) { return id < 0 || id >= model_.architecture().vocabulary; };
  drafts_.resize(
      std::min<ptrdiff_t>(limit, std::ranges::find_if(drafts_, unknown) - drafts_.begin()));
}

void Generation::consume_prefill(const Forward& forward, int segment) {
  commit(forward, segment, std::ssize(tokens_));
  const bool complete = first_row_ == reading_end();
  if (complete) media_.clear();
  if (phase_ == Phase::kRereading) {
    if (complete) phase_ = Phase::kDecoding;
    return;
  }
  const bool at_checkpoint = !checkpoints_.empty() && checkpoints_.back() == first_row_;
  if (at_checkpoint) checkpoints_.pop_back();
  // A state that can go back a row is kept now too, for requests that arrive during this reply.
  if (at_checkpoint || (complete && !model_.is_recurrent())) keep_state(at_checkpoint);
  read_rows_ = std::max(read_rows_, first_row_);
  report_reading();
  if (!complete) return;

  stats().prefill_seconds = clock_.seconds();
  clock_ = {};
  phase_ = Phase::kDecoding;
  if (tokens_left() == 0) {
    ending_ = FinishReason::kLength;
  } else {
    emit(forward, segment, 0);
  }
}

void Generation::consume_decode(const Forward& forward, int segment, bool shared) {
  DraftOutcome outcome{.drafted = static_cast<int>(drafts_.size()),
                       .pass_seconds = forward.seconds(),
                       .pass_rows = static_cast<int>(tokens_.size()),
                       .shared_pass = shared};
  int rows = 0;
  for (bool agreed = true; agreed && !ending_; ++rows) {
    const std::optional<TokenId> token = emit(forward, segment, rows);
    agreed = rows < outcome.drafted && token == drafts_[rows];
    if (agreed) ++outcome.accepted;
  }
  if (rows < outcome.pass_rows) memory_.state->rewind(first_row_ + rows);
  commit(forward, segment, rows);
  stats().drafted += outcome.drafted;
  stats().accepted += outcome.accepted;
  outcome.draft_seconds = draft_seconds_;
  use_drafter([&](DraftPolicy& drafter) { drafter.observe(outcome); });
}

// Sets ending_ if the reply is complete.
std::optional<TokenId> Generation::emit(const Forward& forward, int segment, int64_t row) {
  std::span<const float> logits;
  const auto read_logits = [&] {
    return logits.empty() ? logits = forward.logits(segment, row) : logits;
  };
  const auto best_token = [&] { return forward.best_token(segment, row); };
  // Either way, logits that are not finite are an error, even if the token is forced.
  if (delivers_logits_ || !best_token()) read_logits();
  const std::optional<TokenId> token =
      chooser_.next({read_logits, best_token}, prompt_.ids(), writer_, tokens_left());
  if (token) prompt_.transcript.ids.push_back(*token);
  if (!token || !writer_.push(*token, delivers_logits_ ? logits : std::span<const float>())) {
    ending_ = FinishReason::kStop;
  } else if (tokens_left() == 0) {
    ending_ = FinishReason::kLength;
  } else if (monitor_.cancel != nullptr && monitor_.cancel->cancelled()) {
    ending_ = FinishReason::kCancelled;
  }
  return token;
}

void Generation::commit(const Forward& forward, int segment, int64_t rows) {
  use_drafter([&](DraftPolicy& drafter) {
    const std::span<const float> hidden = forward.hidden(segment);
    const Architecture& architecture = model_.architecture();
    drafter.commit({.first = first_row_,
                    .tokens = std::span(tokens_).first(rows),
                    .positions = std::span(positions_).first(rows),
                    .embeddings = forward.embeddings(segment).first(rows * architecture.width),
                    .hidden = hidden.first(hidden.empty() ? 0 : rows * architecture.hidden_width)});
  });
  first_row_ += rows;
  growth_.note_written(first_row_);
}

// The copy leaves behind what was reserved and not used. A reply need not fail for want of it.
void Generation::keep_state(bool is_checkpoint) {
  if (!memory_.state) return;
  try {
    if (cache_.enabled()) {
      cache_.keep(prompt_.transcript, memory_.fork(), cache_scope_, is_checkpoint);
    }
    const int64_t least_gain = read_rows_ < prompt_rows_ ? 1 : kLeastReplySaved;
    if (cache_.disk() != nullptr && first_row_ - saved_rows_ >= least_gain) {
      cache_.disk()->save(prompt_.transcript, cache_scope_, *memory_.state, saved_rows_);
      saved_rows_ = first_row_;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
  } catch (const std::bad_alloc&) {
    cache_.clear();
  }
}

void Generation::finish(FinishReason reason) {
  if (phase_ == Phase::kPrefilling) stats().prefill_seconds = clock_.seconds();
  if (decoding() || phase_ == Phase::kRereading) stats().decode_seconds = clock_.seconds();
  if (cache_.enabled()) {
    use_drafter([&](DraftPolicy& drafter) { drafter.remember(cache_scope_, writer_.reply().ids); });
  }
  keep_state();
  release();
  writer_.finish(reason);
}

void Generation::release() {
  phase_ = Phase::kFinished;
  fetch_.reset();
  memory_ = {};
  growth_.release();
  media_.clear();
  prompt_.images.clear();
}

}  // namespace minnow::llm
