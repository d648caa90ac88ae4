#include "server/responses_request.h"

#include "server/history.h"
#include "server/output_format.h"

namespace minnow::server {
namespace {

constexpr std::string_view kNeedsState =
    "needs stored state, which this server has not; send it all as input";
constexpr std::string_view kCallSuffix = "_call";

Json read_item_part(const Field& part, Origin origin) {
  const std::string& type = part["type"].text();
  if (type == "input_text" || type == "output_text" || type == "text") {
    return make_text_part(part["text"].text());
  }
  if (type == "refusal") return make_text_part(part["refusal"].text());
  if (type == "input_file")
    return make_file_part(part, part["file_data"], part["filename"], origin);
  if (type == "input_image" || type == "computer_screenshot") {
    if (part["file_id"] && !part["image_url"]) {
      return make_unreadable_part(part, "a picture stored elsewhere", origin);
    }
    return make_image_part(part["image_url"].text());
  }
  if (origin == Origin::kUser) part["type"].refuse("must name text, a picture or a file of text");
  return make_unreadable_part(part, fmt::format("a part of type {:.40}", type), origin);
}

Json read_item_content(const Field& content, Origin origin) {
  if (!content.is_list()) return content.text();
  Json parts = Json::array();
  for (const Field& part : content.items()) parts.push_back(read_item_part(part, origin));
  return parts;
}

/// What a built-in tool was called with: the item, without its bookkeeping and its results.
Json built_in_arguments(const Field& item) {
  if (const Field given = item["arguments"].or_else(item["action"]).or_else(item["operation"])) {
    return *given.json();
  }
  Json arguments = *item.json();
  for (const char* key : {"type", "id", "call_id", "status", "caller", "execution", "fingerprint",
                          "container_id", "output", "outputs", "results", "error"}) {
    arguments.erase(key);
  }
  return arguments;
}

/// Writes the items of a history as a chat. The tools must have been read.
class ItemReader {
 public:
  explicit ItemReader(TextRequest& request) : messages_(request.messages), tools_(request.tools) {}

  void read(const Field& item) {
    const bool is_reference = item["id"] && !item["role"] && !item["content"];
    const std::string type = item["type"].text_or(is_reference ? "item_reference" : "message");
    if (type == "message") {
      read_message(item);
    } else if (type == "reasoning") {
      read_reasoning(item);
    } else if (type == "function_call") {
      item.check_spelling({"arguments"});
      add_call(item["call_id"].text(), tools_.model_name(item), item["arguments"].copy());
    } else if (type == "custom_tool_call") {
      add_call(item["call_id"].text(), tools_.model_name(item), {{"input", item["input"].text()}});
    } else if (type.ends_with(kCallSuffix) || type == "program") {
      read_built_in_call(item, type);
    } else if (type.ends_with("_output")) {
      read_output(item, type);
    } else if (type == "agent_message") {
      messages_.push_back({{"role", "user"}, {"content", readable_text(*item.json())}});
    } else if (type == "current_time_reminder") {
      add_note("The time is " + item["current_time"].text());
    } else if (type == "compaction" || type == "compaction_summary" ||
               type == "context_compaction") {
      add_note("[Left out: a summary of earlier turns, which this model cannot read.]");
    } else if (type == "item_reference") {
      // Templates leave out earlier reasoning, so only a reference to that loses nothing.
      if (!item["id"].text_or("").starts_with("rs_")) item["type"].refuse(kNeedsState);
    } else if (!is_bookkeeping(type)) {
      item["type"].refuse("is not a type of item that the Responses API defines");
    }
  }

 private:
  static bool is_bookkeeping(const std::string& type) {
    return type.starts_with("mcp_") || type == "additional_tools" ||
           type == "configuration_update" || type == "reasoning_deadline" ||
           type == "compaction_trigger";
  }

  /// Reasoning, text and calls are separate items, but one turn of a chat.
  Json& assistant_turn() {
    if (messages_.empty() || messages_.back()["role"] != "assistant") {
      messages_.push_back({{"role", "assistant"}});
    }
    return messages_.back();
  }

  void add_note(const std::string& text) {
    messages_.push_back({{"role", "developer"}, {"content", text}});
  }

  void add_call(const std::string& id, const std::string& name, Json arguments) {
    assistant_turn()["tool_calls"].push_back(make_tool_call(id, name, std::move(arguments)));
  }

  void read_message(const Field& item) {
    item.check_spelling({"role", "content"});
    if (!item["tool_calls"].items().empty())
      item["tool_calls"].refuse("must be function_call items");
    const std::string role =
        item["role"].required().word({"user", "assistant", "system", "developer"});
    if (role != "assistant" || assistant_turn().contains("content")) {
      messages_.push_back({{"role", role}});
    }
    messages_.back()["content"] = read_item_content(item["content"], Origin::kUser);
  }

  void read_reasoning(const Field& item) {
    std::string text;
    for (const Field& part : item["content"].items()) text += part["text"].text();
    if (!text.empty()) assistant_turn()["reasoning_content"] = text;
  }

  // A call that the client ran has an id, and its result is a later item. A hosted one holds its
  // own result, and without one it says nothing that the model needs.
  void read_built_in_call(const Field& item, std::string_view type) {
    if (type.ends_with(kCallSuffix)) type.remove_suffix(kCallSuffix.size());
    const Field result =
        item["output"].or_else(item["outputs"]).or_else(item["results"]).or_else(item["error"]);
    if (!item["call_id"] && !result) return;
    const std::string id = item["call_id"].or_else(item["id"]).text_or("");
    add_call(id, item["name"].text_or(type), built_in_arguments(item));
    if (result) messages_.push_back(make_tool_result(id, readable_text(*result.json())));
  }

  void read_output(const Field& item, const std::string& type) {
    const Field output = item["output"].or_else(item["result"]);
    const bool has_parts = type == "function_call_output" || type == "custom_tool_call_output";
    Json content;
    if (type == "tool_search_output") {
      if (!item["call_id"]) return;  // The search was hosted, and so was skipped.
      content = found_tools(item["tools"]);
    } else if (output.is_text() || (has_parts && !output.is_object())) {
      content = read_item_content(output, Origin::kTool);
    } else if (type == "computer_call_output") {
      content.push_back(read_item_part(output, Origin::kTool));
    } else {
      content = readable_text(output ? *output.json() : item["status"].copy());
    }
    const std::string id = item["call_id"].or_else(item["id"]).text_or("");
    messages_.push_back(make_tool_result(id, std::move(content)));
    if (item["status"].text_or("") == "failed") mark_as_failed(messages_.back());
  }

  [[nodiscard]] std::string found_tools(const Field& found) const {
    std::string names;
    for (const Field& tool : found.items()) {
      const std::string space = tool["tools"] ? tool["name"].text() : "";
      for (const Field& member : tool["tools"] ? tool["tools"].items() : std::vector{tool}) {
        if (member["name"]) names += "\n" + tools_.model_name(space, member["name"].text());
      }
    }
    return names.empty() ? "No tool was found." : "These tools are available:" + names;
  }

  Json& messages_;
  const ToolSet& tools_;
};

/// Applies what an item changes about the tools on offer.
void update_tools(const Field& item, ToolSet& tools) {
  const std::string type = item["type"].text_or("");
  if (type == "additional_tools" || type == "tool_search_output") {
    for (const Field& tool : item["tools"].items()) tools.add(tool);
  }
  if (type != "configuration_update") return;
  const Field update = item["tools"];
  if (update["replace"]) tools.withdraw_all();
  for (const Field& reference : update["remove"].items()) tools.set_offered(reference, false);
  for (const Field& entry : update["replace"].or_else(update["add"]).items()) {
    if (entry["definition"]) {
      tools.add(entry["definition"]);
    } else {
      tools.set_offered(entry["reference"], true);
    }
  }
}

}  // namespace

TextRequest read_responses_request(const Field& body) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (body[key]) body[key].refuse(kNeedsState);
  }
  if (body["background"].flag().value_or(false)) body["background"].refuse("is not supported");
  (void)body["image"].object();  // Here it is a hint on storing pictures, and not a picture.

  TextRequest request = read_shared_fields(body);
  const Field input = body["input"];
  const std::vector<Field> items = input.is_list() ? input.some_items() : std::vector<Field>();
  for (const Field& tool : body["tools"].items()) request.tools.add(tool);
  request.tools.allow_updates();
  Field effort;
  for (const Field& item : items) {
    update_tools(item.required(), request.tools);
    if (item["type"].text_or("") != "configuration_update") continue;
    effort = item["reasoning"]["effort"].or_else(effort);
    if (const Field format = item["text"]["format"])
      request.chat.output.schema = read_output_format(format);
  }
  read_openai_tool_choice(body, request);

  if (const std::string instructions = body["instructions"].text_or(""); !instructions.empty()) {
    request.messages.push_back({{"role", "system"}, {"content", instructions}});
  }
  if (!input.is_list()) request.messages.push_back({{"role", "user"}, {"content", input.text()}});
  ItemReader reader(request);
  for (const Field& item : items) reader.read(item);
  read_thinking(body, request, effort);

  const auto alternatives = body["top_logprobs"].integer(0, engine::kMaxAlternatives).value_or(0);
  if (alternatives > 0) request.chat.logprobs = alternatives;
  for (const Field& extra : body["include"].items()) {
    if (extra.text() == "message.output_text.logprobs") request.chat.logprobs = alternatives;
  }
  return request;
}

}  // namespace minnow::server
