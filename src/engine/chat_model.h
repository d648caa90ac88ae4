#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/chat_request.h"
#include "engine/reply_stream.h"
#include "engine/scheduler.h"
#include "engine/structured.h"

// The one way to ask a model for a reply:
//
//   ChatModel chat(load_model({"owner/name"}));
//   const Json messages = Json::array({user_message("Hi", {})});
//   ReplyStream stream = chat.start({.input = Messages(messages), .max_tokens = 20});
//   const ChatReply reply = stream.finish([](const ReplyEvent& event) {
//     if (const auto* piece = std::get_if<Text>(&event)) show(piece->text);
//   });
//
// start() takes its steps in the order that each needs of the last. It plans how tools are shown
// and what grammar binds the answer; renders the messages as the plan adapts them; starts the
// grammar after any text that the prompt ends with; and queues a job for each choice.

namespace minnow::engine {

struct ChatModelOptions {
  SchedulerOptions scheduling;
  bool offline = false;  // For a drafter that is named on a hub.
  /// May be null. If not, it is where the scheduler counts, and must outlive the model.
  SchedulerCounters* counters = nullptr;
  std::string name;  // What the user called the model, which may pair it with a known drafter.
};

/// A loaded model with its drafter, scheduler and prefix cache. Any number of threads may use it at
/// once, and their replies then share passes over the weights.
class ChatModel {
 public:
  /// `monitor` hears of the drafter's loading.
  explicit ChatModel(const std::shared_ptr<const llm::Model>& model, ChatModelOptions options = {},
                     const Monitor& monitor = {});

  [[nodiscard]] const llm::Model& model() const { return *scheduler_.model(); }

  /// Whatever can be refused is refused before it returns: with Error, or with Unavailable if the
  /// queue is full. Replies that are unfinished when the model is destroyed end as cancelled.
  [[nodiscard]] ReplyStream start(ChatRequest request, Monitor monitor = {});

  /// Of the prompt that the request's messages make, even if it is too long for the context.
  [[nodiscard]] int64_t count_tokens(ChatRequest request) const;

  /// Frees what is remembered of earlier replies in memory.
  void clear_cache() { scheduler_.clear_cache(); }

  /// Waits until the states of finished replies are on the disk, as destruction does, and warns if
  /// they could not be written.
  void finish_saving(const Monitor& monitor) {
    if (llm::DiskCache* disk = scheduler_.disk_cache()) disk->flush(monitor);
  }

 private:
  int64_t process_;  // The id of the one that has the scheduler's thread.
  OutputPlanner planner_;
  SchedulerCounters own_counters_;
  Scheduler scheduler_;
};

}  // namespace minnow::engine
