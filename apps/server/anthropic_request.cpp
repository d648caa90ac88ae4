#include "server/anthropic_request.h"

#include <utility>

#include "server/history.h"

namespace minnow::server {
namespace {

void read_block_parts(const Field& block, Origin origin, Json& parts);

Json read_image_block(const Field& block, Origin origin) {
  const Field source = block["source"].required();
  const std::string type = source["type"].required().word({"base64", "url", "file"});
  if (type == "file") return make_unreadable_part(block, "a picture stored elsewhere", origin);
  return make_image_part(type == "url" ? source["url"].text()
                                       : "data:image/*;base64," + source["data"].text());
}

/// A string, or blocks that hold text and pictures.
Json read_plain_content(const Field& content, Origin origin) {
  if (!content.is_list()) return content.text_or("");
  Json parts = Json::array();
  for (const Field& block : content.items()) read_block_parts(block, origin, parts);
  return parts;
}

void read_document(const Field& block, Origin origin, Json& parts) {
  const Field source = block["source"].required();
  const std::string type =
      source["type"].required().word({"text", "content", "base64", "url", "file"});
  for (const char* key : {"title", "context"}) {
    if (block[key]) parts.push_back(make_text_part(fmt::format("{}: {}", key, block[key].text())));
  }
  const Field text = source[type == "text" ? "data" : "content"];
  if (type != "text" && type != "content") {
    parts.push_back(make_file_part(block, source["data"], {}, origin));
  } else if (text.is_list()) {
    for (const Field& inner : text.items()) read_block_parts(inner, origin, parts);
  } else {
    parts.push_back(make_text_part(text.text()));
  }
}

void read_block_parts(const Field& block, Origin origin, Json& parts) {
  const std::string& type = block["type"].text();
  const auto add = [&](const std::string& text) { parts.push_back(make_text_part(text)); };
  if (type == "text") {
    add(block["text"].text());
  } else if (type == "image") {
    parts.push_back(read_image_block(block, origin));
  } else if (type == "document") {
    read_document(block, origin, parts);
  } else if (type == "tool_reference") {
    add(fmt::format("The tool {} is available.", block["tool_name"].text()));
  } else if (type == "container_upload") {
    add(fmt::format("The file {} was uploaded.", block["file_id"].text()));
  } else if (type == "compaction") {
    if (block["content"]) add(block["content"].text());
  } else if (type == "search_result" || type == "web_search_result" || type == "browser_state" ||
             origin == Origin::kTool) {
    add(readable_text(*block.json()));
  } else {
    block["type"].refuse("is not a type of block that can stand here");
  }
}

Json read_result_block(const Field& block) {
  block.check_spelling({"content", "is_error"});
  const Field content = block["content"];
  Json result = make_tool_result(block["tool_use_id"].text(),
                                 content.is_object() ? Json(readable_text(*content.json()))
                                                     : read_plain_content(content, Origin::kTool));
  if (block["is_error"].flag().value_or(false) || block["status"].text_or("") == "failed") {
    mark_as_failed(result);
  }
  return result;
}

// The other types are run by Anthropic, or have schemas that only its models were taught.
void add_anthropic_tool(const Field& tool, ToolSet& tools) {
  if (tool["type"].text_or("custom") == "custom" || tool["input_schema"]) {
    tools.add_function(tool);
  } else if (tool["type"].text() == "function") {
    tools.add(tool);
  } else {
    tools.skip(tool);
  }
}

void change_tools(const Field& change, ToolSet& tools) {
  const Field tool = change["tool"].required();
  if (tool["definition"]) return add_anthropic_tool(tool["definition"], tools);
  if (tool["server_name"]) return;  // An MCP server's tools are never offered.
  tools.set_offered(tool, change["type"].text() == "tool_addition");
}

/// Writes one message as a chat's. A tool's result becomes a message of its own: before the rest of
/// a user's turn, and between the parts of an assistant's, whose text could forge a call.
void read_blocks(const Field& content, const std::string& role, TextRequest& request) {
  const Json blank{{"role", role}, {"content", Json::array()}};
  const size_t before = request.messages.size();
  Json turn = blank;
  for (const Field& block : content.items()) {
    const std::string& type = block["type"].text();
    if (type == "thinking") {
      Json& reasoning = *turn.emplace("reasoning_content", "").first;
      reasoning.get_ref<std::string&>() += block["thinking"].text();
    } else if (type.ends_with("tool_use")) {
      block.check_spelling({"input"});
      turn["tool_calls"].push_back(
          make_tool_call(block["id"].text(), block["name"].text(), block["input"].copy()));
    } else if (type.ends_with("tool_result")) {
      if (role == "assistant" && turn != blank) {
        request.messages.push_back(std::exchange(turn, blank));
      }
      request.messages.push_back(read_result_block(block));
    } else if (type == "tool_addition" || type == "tool_removal") {
      change_tools(block, request.tools);
    } else if (type != "redacted_thinking" && type != "fallback" && type != "mcp_tool_listing") {
      for (const Field& change : block["tool_changes"].items()) change_tools(change, request.tools);
      read_block_parts(block, Origin::kUser, turn["content"]);
    }
  }
  if (turn != blank || (request.messages.size() == before && role != "system")) {
    request.messages.push_back(std::move(turn));
  }
}

/// Returns the last effort that a message of the system sets.
Field read_anthropic_messages(const std::vector<Field>& messages, TextRequest& request) {
  size_t last_user = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i]["role"].text_or("") == "user") last_user = i;
  }
  Field effort;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Field& message = messages[i];
    message.check_spelling({"role", "content"});
    if (!message["tool_calls"].items().empty()) {
      message["tool_calls"].refuse("must be tool_use blocks");
    }
    const std::string role = message["role"].required().word({"user", "assistant", "system"});
    const Field content = message["content"];
    effort = message["output_config"]["effort"].or_else(effort);
    const bool is_cleared = i < last_user && message["clear_at"].text_or("") == "next_user_message";
    if (is_cleared || (!content && message["output_config"])) continue;
    if (content.is_list()) {
      read_blocks(content, role, request);
    } else {
      request.messages.push_back({{"role", role}, {"content", content.text()}});
    }
  }
  return effort;
}

void read_anthropic_tool_choice(const Field& choice, TextRequest& request) {
  if (!choice) return;
  choice.check_spelling({"disable_parallel_tool_use"});
  const std::string type = choice["type"].required().word({"auto", "any", "tool", "none"});
  if (type == "none") request.chat.output.tool_choice = engine::ToolChoice::kNone;
  if (type == "any" || type == "tool")
    request.chat.output.tool_choice = engine::ToolChoice::kRequired;
  if (type == "tool") request.chat.output.tool_name = choice["name"].text();
  if (choice["disable_parallel_tool_use"].flag().value_or(false))
    request.chat.output.parallel_calls = false;
}

}  // namespace

TextRequest read_anthropic_request(const Field& body) {
  TextRequest request = read_shared_fields(body);
  for (const Field& tool : body["tools"].items()) add_anthropic_tool(tool, request.tools);
  request.tools.allow_updates();
  read_anthropic_tool_choice(body["tool_choice"], request);

  Json system = read_plain_content(body["system"], Origin::kUser);
  if (!system.empty() && system != Json("")) {
    request.messages.push_back({{"role", "system"}, {"content", std::move(system)}});
  }
  const Field effort = read_anthropic_messages(body["messages"].some_items(), request);
  if (request.messages.empty()) body["messages"].refuse("has nothing to answer");
  const Json& last = request.messages.back();
  request.chat.continue_final_message = last["role"] == "assistant" && !last.contains("tool_calls");

  read_thinking(body, request, effort);
  // Unless they ask for thinking, these clients take the first block to be the text.
  request.chat.thinking = request.chat.thinking.value_or(false);
  return request;
}

}  // namespace minnow::server
