#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "llm/model.h"
#include "llm/prompt.h"
#include "llm/reply.h"
#include "text/output/tool_call_parser.h"
#include "text/output/toolbox.h"

// Answers that fit a JSON Schema, and tool calls. docs/structured-output.md has the rules.

namespace minnow::engine {

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired };

/// The tools on offer, read once. Copies are cheap.
class Tools {
 public:
  Tools() = default;
  /// From null, or an array of {"type": "function", "function": {"name", "description",
  /// "parameters"}}. A malformed entry throws kInvalidArgument, naming the field.
  explicit Tools(Json declarations);

  [[nodiscard]] const std::vector<text::Tool>& list() const { return list_; }
  /// As they were given, since a template may show any of their keys. Null if none were.
  [[nodiscard]] const std::shared_ptr<const Json>& declarations() const { return declarations_; }

 private:
  std::vector<text::Tool> list_;
  std::shared_ptr<const Json> declarations_;
};

struct OutputRequest {
  Json schema;  // For the answer; null for free text. {"type": "object"} allows any object.
  Tools tools;
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string tool_name;  // If not empty, this tool must be called, once.
  bool parallel_calls = true;
  /// If not empty, only these tools may be called, though the model is shown them all.
  std::vector<std::string> allowed_tools;

  /// Takes "auto", "none", "required" or the name of the tool that must be called.
  void choose_tool(const std::string& word);
};

/// How one request is prompted, constrained and parsed. Copies are cheap, and threads may share
/// one.
class OutputPlan {
 public:
  /// Rewrites a chat's messages, for a template that cannot show tools or earlier calls, and gives
  /// what llm::Chat::tools should be. Image parts keep their order. The pointer lasts as long as
  /// the plan, and may be null.
  [[nodiscard]] const Json* adapt(Json& messages) const;

  /// Tells one reply whether it may call, and sets its constraint if it needs one. Each reply needs
  /// a call of its own. A prompt whose `answer_start` the constraint cannot go on from throws
  /// kInvalidArgument.
  void constrain(llm::ReplyOptions& options, const llm::Prompt& prompt) const;

  /// For one reply: give it each Delta::text. With no tools in play, it passes the text through.
  [[nodiscard]] text::ToolCallParser make_parser() const;

 private:
  friend class OutputPlanner;
  struct Parts;
  explicit OutputPlan(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

/// Throws what OutputPlanner::plan would throw for the schema, but needs no model.
void check_schema(const Json& schema);

/// False for a schema with no keyword that restricts a value, as when an example is taken for one.
[[nodiscard]] bool constrains_answer(const Json& schema);

/// Keep one beside each model: it indexes the vocabulary when first needed, and remembers recent
/// grammars. Making one costs nothing, it does not keep the model loaded, and threads may share it.
class OutputPlanner {
 public:
  OutputPlanner();
  ~OutputPlanner();

  /// `model` is the same in every call. Runs no model. A malformed schema or tool, a keyword that
  /// cannot be enforced or a schema past the limits throws kInvalidArgument, naming it. Requests
  /// share remembered grammars, whose speed would give a schema away, only within a `cache_scope`.
  [[nodiscard]] OutputPlan plan(const llm::Model& model, const OutputRequest& request,
                                const std::string& cache_scope) const;

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace minnow::engine
