#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "server/body.h"

namespace minnow::server {

constexpr size_t kMaxDeclaredTools = 2048;  // Fewer may be offered at once.

struct ClientTool {
  enum class Kind : uint8_t {
    kFunction,
    kCustom,  // Takes free text, which the model writes as the argument `input`.
    kSearch,  // Finds further tools, on the client's side.
  };

  Kind kind = Kind::kFunction;
  std::string name;
  std::string space;  // Its namespace; may be empty.
  std::string description;
  Json parameters;
  bool strict = false;
  bool offered = true;
};

/// A request's tools. The model knows only functions, so each kind is offered as one, and its calls
/// are given back in their own form.
class ToolSet {
 public:
  /// Takes any of OpenAI's tools, flat or nested. One that only OpenAI could run is skipped.
  void add(const Field& tool);
  void add_function(const Field& function);
  void skip(const Field& tool);
  /// From now on a repeated name replaces the earlier tool, as a history may ask, and is no fault.
  void allow_updates() { updates_ = true; }

  /// `reference` names a tool or a namespace.
  void set_offered(const Field& reference, bool offered);
  void withdraw_all();

  /// The name that the model sees. It has the namespace only where another tool shares the name.
  [[nodiscard]] std::string model_name(const std::string& space, const std::string& name) const;
  /// That of the tool which `reference` names; a tool that is not there keeps the name given.
  [[nodiscard]] std::string model_name(const Field& reference) const;
  /// Those of the tools on offer that `reference` names, which may be a namespace.
  [[nodiscard]] std::vector<std::string> model_names(const Field& reference) const;
  /// The tool that a call of the model's is for.
  [[nodiscard]] const ClientTool& called(const std::string& name) const;

  /// Those that are offered, as OpenAI's functions; null if there are none.
  [[nodiscard]] Json functions() const;
  /// The places in the body of those that were skipped.
  [[nodiscard]] std::span<const std::string> skipped() const { return skipped_; }

 private:
  void add_member(const Field& tool, const std::string& space, const std::string& preface);
  void insert(ClientTool tool, const Field& source);
  [[nodiscard]] std::vector<size_t> select(const Field& reference) const;

  std::vector<ClientTool> tools_;
  std::vector<std::string> skipped_;
  int patterns_ = 0;  // Regular expressions of custom tools.
  bool updates_ = false;
};

/// Whether a reference is to a kind of tool that ToolSet offers.
[[nodiscard]] bool names_client_tool(const Field& reference);

/// The free text of a custom tool's call, from the arguments that the model wrote.
[[nodiscard]] std::string custom_input(const std::string& arguments);

}  // namespace minnow::server
