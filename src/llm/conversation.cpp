#include "llm/conversation.h"

#include "llm/generation.h"

namespace minnow::llm {

Conversation::Conversation(std::shared_ptr<const Model> model, std::unique_ptr<DraftPolicy> drafter,
                           int64_t cache_budget)
    : batch_(model), cache_(std::move(model), std::move(drafter), cache_budget) {}

Reply Conversation::reply(Prompt prompt, const ReplyOptions& options, const Monitor& monitor) {
  Generation generation(cache_, std::move(prompt), options, monitor);
  Generation* const alone[] = {&generation};
  while (!generation.finished()) batch_.step(alone);
  return generation.take_reply();
}

}  // namespace minnow::llm
