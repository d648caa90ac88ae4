#include "text/output/tool_call_history.h"

#include <gtest/gtest.h>

#include "base/json.h"

namespace minnow::text {
namespace {

Json chat_with_two_calls() {
  return parse_json(R"([{"role": "user", "content": "Hi"},
      {"role": "assistant", "content": "Looking.", "tool_calls": [
        {"id": "a", "function": {"name": "sun", "arguments": "{\"day\": 1}"}},
        {"id": "b", "function": {"name": "moon", "arguments": ""}}]},
      {"role": "tool", "tool_call_id": "b", "content": "full"},
      {"role": "tool", "tool_call_id": "a", "content": "up"},
      {"role": "user", "content": "And?"}])",
                    "chat");
}

TEST(ToolCallHistory, CallsAndResultsBecomeTurnsOfText) {
  Json messages = chat_with_two_calls();
  write_calls_as_text(messages);
  ASSERT_EQ(messages.size(), 3);
  EXPECT_FALSE(messages[1].contains("tool_calls"));
  EXPECT_EQ(
      messages[1]["content"],
      "Looking.\n<tool_call>\n{\"name\": \"sun\", \"arguments\": {\"day\": 1}}\n</tool_call>\n"
      "<tool_call>\n{\"name\": \"moon\", \"arguments\": {}}\n</tool_call>");
  EXPECT_EQ(messages[2]["role"], "user");
  EXPECT_EQ(messages[2]["content"], "The tool returned:\nfull\nThe tool returned:\nup\nAnd?");
}

TEST(ToolCallHistory, PicturesInResultsStay) {
  Json messages = parse_json(R"([{"role": "tool", "content": [{"type": "image"}]}, 3])", "chat");
  write_calls_as_text(messages);
  EXPECT_EQ(dump_json(messages),
            R"([{"role":"user","content":["The tool returned:",{"type":"image"}]},3])");
}

TEST(ToolCallHistory, EachSeparatedCallIsFollowedByItsResult) {
  Json messages = chat_with_two_calls();
  separate_calls(messages);
  std::string order;
  for (const Json& message : messages) {
    order += message.value("content", "");
    for (const Json& call : message.value("tool_calls", Json::array()))
      order += dump_json(call["id"]);
    order += '|';
  }
  EXPECT_EQ(order, R"(Hi|Looking."a"|up|"b"|full|And?|)");
}

TEST(ToolCallHistory, ToolsJoinTheSystemMessage) {
  const Json tools = parse_json(R"([{"function": {"name": "sun"}}])", "tools");
  Json messages = chat_with_two_calls();
  describe_tools(messages, tools, "Be brief.");
  describe_tools(messages, tools, "Not this.");
  ASSERT_EQ(messages.size(), 6);
  const std::string system = messages[0]["content"];
  EXPECT_TRUE(system.starts_with("Be brief.\n\nYou can call these tools:\n{\"name\":\"sun\"}\n"));
  EXPECT_EQ(system.find("Not this."), std::string::npos);
}

}  // namespace
}  // namespace minnow::text
