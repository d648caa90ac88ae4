#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "llm/transcript.h"
#include "runtime/backend.h"

namespace minnow::llm {

class Sampler;
class TokenConstraint;

/// Rows that the model has taken in for good, whether of the prompt or of the reply. Those that
/// were restored from a file, and not run, come with no embeddings and no hidden states.
struct CommittedRows {
  int64_t first = 0;  // The number of rows before these.
  std::span<const TokenId> tokens;
  std::span<const Position> positions;
  std::span<const float> embeddings;  // [rows, width], with pictures' rows as the model saw them.
  std::span<const float> hidden;      // [rows, hidden width]; empty unless wants_hidden().
};

struct DraftRequest {
  /// Every committed token, then one that has been chosen but not yet taken in.
  std::span<const TokenId> history;
  Position position{};         // Of that last token.
  int limit = 0;               // The most drafts that could be used: from 1 to kMaxDraftDepth.
  Sampler* sampler = nullptr;  // The reply's own, of which only foresee() may be used.
  const TokenConstraint* constraint = nullptr;  // If one binds the next token.
  std::string_view scope;                       // As ReplyOptions::cache_scope.
};

/// How a decoding pass went, whether or not it had drafts.
struct DraftOutcome {
  int drafted = 0;
  int accepted = 0;
  double draft_seconds = 0;  // In draft(), and in the commit() that followed the pass.
  double pass_seconds = 0;   // Of the model's pass,
  int pass_rows = 0;  // which had this many rows: `drafted` + 1, or fewer at the reply's end,
  bool shared_pass = false;  // and other conversations' rows too, if this is set.
};

/// Guesses the tokens to come, for one conversation. Generation checks every guess against the
/// model, so a drafter can change only the speed of a reply.
///
/// Each decoding step calls draft(), unless no draft could be used; runs the model; then calls
/// commit() with the rows that stand, and observe(). Prefill calls only commit(). A drafter whose
/// method has thrown is not used again.
class DraftPolicy {
 public:
  virtual ~DraftPolicy() = default;

  /// Whether commit() needs hidden states. It is asked before each pass.
  [[nodiscard]] virtual bool wants_hidden() const { return false; }

  /// The rows follow on from the last commit() or rewind(). The spans last only for the call.
  virtual void commit(const CommittedRows& rows) = 0;

  /// Appends up to `request.limit` tokens to `drafts`, which is empty. None means a plain step.
  /// Whatever it remembers of its own guesses it must drop by the next call of any method.
  virtual void draft(const DraftRequest& request, std::vector<TokenId>& drafts) = 0;

  virtual void observe(const DraftOutcome& /*outcome*/) {}

  /// An independent copy of what it knows of the conversation, made whenever the model's state is
  /// forked. Copies may share weights, scratch memory and measurements: one thread uses them all.
  [[nodiscard]] virtual std::unique_ptr<DraftPolicy> fork() = 0;

  /// Forgets all but the first `rows` committed rows. It cannot refuse; one that is unable to go
  /// back exactly may draft worse, or catch up from DraftRequest::history.
  virtual void rewind(int64_t rows) = 0;

  /// Adds the blocks of any state that it holds, so that the prefix cache can count them.
  virtual void list_memory(std::vector<MemoryBlock>& /*blocks*/) const {}

  /// Offers a finished reply to all forks, for their later requests in the same scope.
  virtual void remember(std::string_view /*scope*/, std::span<const TokenId> /*reply*/) {}
  /// Drops those replies. Any thread may call it, on a drafter that is only ever forked.
  virtual void forget_replies() {}
};

}  // namespace minnow::llm
