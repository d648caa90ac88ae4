#include "llm/draft/head_wiring.h"

#include <array>
#include <cstdlib>

#include "base/json.h"
#include "llm/forward.h"
#include "llm/logit_scan.h"
#include "llm/prompt.h"

namespace minnow::llm {
namespace {

constexpr const char* kWiringQuestion = "Count from 1 to 20.";
constexpr int kMaxWiringSteps = 24;
constexpr int kDecisiveLead = 4;
constexpr int kLeastLead = 2;

std::vector<TokenId> easy_prompt(const Model& model) {
  const Json messages = Json::array({{{"role", "user"}, {"content", kWiringQuestion}}});
  try {
    return chat_prompt(model, {.messages = &messages, .thinking = false}).ids();
  } catch (const Error&) {
    // A model whose template cannot be used can still be given raw text.
    return raw_prompt(model, "1, 2, 3, 4, 5,").ids();
  }
}

}  // namespace

void settle_wiring(const std::shared_ptr<const Model>& model, Head& head,
                   const CancelToken* cancel) {
  Forward forward(model);
  const std::unique_ptr<State> state = model->new_state();
  const std::array head_states{head.new_state(), head.new_state()};
  const auto width = static_cast<size_t>(model->architecture().width);
  std::vector<TokenId> tokens = easy_prompt(*model);
  std::array<ptrdiff_t, 2> guesses{-1, -1};
  int lead = 0;  // Of the swapped wiring.
  for (int step = 0; step <= kMaxWiringSteps && std::abs(lead) < kDecisiveLead; ++step) {
    std::vector<Position> positions(tokens.size());
    auto position = static_cast<int32_t>(state->length());
    for (Position& each : positions) each.fill(position++);
    forward.run({.state = state.get(), .tokens = tokens, .hidden_rows = std::ssize(tokens)},
                cancel);
    const auto next = static_cast<TokenId>(arg_max(forward.logits()));
    lead += (guesses[1] == next ? 1 : 0) - (guesses[0] == next ? 1 : 0);

    const std::span<const float> later = forward.embeddings().subspan(width);
    std::vector<float> following(later.begin(), later.end());
    following.resize(later.size() + width);
    model->embeddings().fetch_row(next, std::span(following).last(width));
    guesses[0] = arg_max(head.predict(*head_states[0], {following, forward.hidden(), positions}));
    guesses[1] = arg_max(head.predict(*head_states[1], {forward.hidden(), following, positions}));
    tokens.assign(1, next);
  }
  if (lead >= kLeastLead) head.swap_inputs();
}

}  // namespace minnow::llm
