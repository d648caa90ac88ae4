#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "llm/draft_policy.h"

namespace minnow::llm {

class Model;

struct Guess {
  TokenId token = 0;
  float confidence = 0;  // The source's own estimate that it is right, if those before it are.
};

/// Takes each guess in turn, and returns whether it wants another.
using GuessSink = FunctionRef<bool(const Guess&)>;

/// One way of guessing what comes next. How many guesses are worth making and checking is the
/// business of llm/draft/governor.h. Methods that DraftPolicy has too mean the same.
class DraftSource {
 public:
  virtual ~DraftSource() = default;

  [[nodiscard]] virtual bool wants_hidden() const { return false; }
  /// Roughly what a guess costs, in the model's decode steps; 0 if it is next to nothing.
  [[nodiscard]] virtual double step_cost() const = 0;
  /// What it would cost, in the same unit, to read the text that it is behind with.
  [[nodiscard]] virtual double arrears() const { return 0; }

  virtual void commit(const CommittedRows& rows) = 0;
  /// Goes on until `sink` has had enough or there is no guess. It need not be called at each step.
  virtual void guess(const DraftRequest& request, GuessSink sink) = 0;

  [[nodiscard]] virtual std::unique_ptr<DraftSource> fork() = 0;
  virtual void rewind(int64_t rows) = 0;

  virtual void list_memory(std::vector<MemoryBlock>& /*blocks*/) const {}
  virtual void remember(std::string_view /*scope*/, std::span<const TokenId> /*reply*/) {}
  virtual void forget_replies() {}
};

/// A first estimate of step_cost() for a network with so many bytes of weights.
[[nodiscard]] double share_of_step(int64_t weight_bytes, const Model& model);

}  // namespace minnow::llm
