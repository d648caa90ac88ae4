// Renders the jobs of a JSON file, for comparison with Python's jinja2.
//
// A job is {"source", "variables"} for the bare engine, or {"source", "bos", "eos", "chats"}, where
// a chat is {"messages", "tools", "context", "add_generation_prompt", "continue"}.

#include <cstdio>
#include <functional>

#include "base/json.h"
#include "text/chat_messages.h"
#include "text/chat_template.h"
#include "text/jinja/template.h"

namespace minnow::text {
namespace {

Json outcome(const std::function<MarkedText()>& render) {
  try {
    return {{"text", render().text}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

Json run_engine(const Json& job) {
  return outcome([&] {
    return jinja::render_template(jinja::parse_template(job["source"].get<std::string>()),
                                  to_value(job["variables"], true).entries(), 10'000'000);
  });
}

Json run_chats(Json& job) {
  const auto chat_template = ChatTemplate::from_jinja(job["source"].get<std::string>(),
                                                      job.value("bos", ""), job.value("eos", ""));
  Json prompts = Json::array();
  for (Json& chat : job["chats"]) {
    const Json tools = chat["tools"];
    const Json context = chat["context"];
    prompts.push_back(outcome([&] {
      return chat_template.render(chat["messages"],
                                  {&tools, &context, chat.value("add_generation_prompt", true),
                                   chat.value("continue", false)});
    }));
  }
  return {{"prompts", prompts},
          {"tools", chat_template.knows_tools()},
          {"tool_calls", chat_template.knows_tool_calls()},
          {"thinking", chat_template.knows_thinking()},
          {"images", chat_template.knows_images()}};
}

}  // namespace
}  // namespace minnow::text

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  minnow::Json results = minnow::Json::array();
  for (minnow::Json& job : minnow::read_json_file(argv[1])) {
    results.push_back(job.contains("chats") ? minnow::text::run_chats(job)
                                            : minnow::text::run_engine(job));
  }
  std::puts(minnow::dump_json(results).c_str());
}
