#include "server/output_format.h"

#include <utility>

namespace minnow::server {
namespace {

Json any_object() { return {{"type", "object"}}; }

/// A schema, its text, or OpenAI's {name, schema} around it.
Json read_bare_schema(const Field& field) {
  if (!field) return nullptr;
  if (field.is_text())
    return field.text().empty() ? Json() : parse_json(field.text(), field.name());
  const bool is_wrapped = field["schema"].is_object() && !field["type"];
  return *(is_wrapped ? field["schema"] : field).object();
}

Json read_structured_outputs(const Field& outputs) {
  for (const auto& [name, member] : outputs.members()) {
    if (name != "json" && name != "json_object" && *member.json() != false) {
      member.refuse(kUseResponseFormat);
    }
  }
  if (outputs["json"]) return read_bare_schema(outputs["json"]);
  return outputs["json_object"].flag().value_or(false) ? any_object() : Json();
}

}  // namespace

Json read_ollama_format(const Field& format) {
  if (!format.is_text()) return read_bare_schema(format);
  if (format.text().empty() || format.text() == "text") return nullptr;
  if (format.text() != "json") format.refuse(kUseResponseFormat);
  return any_object();
}

Json read_output_format(const Field& format) {
  if (!format) return nullptr;
  format.check_spelling({"type", "json_schema", "schema"});
  const std::string type = format["type"].required().word({"text", "json_object", "json_schema"});
  const Field inner = format["json_schema"]["schema"];
  const Field schema = inner.or_else(format["schema"]);
  if (type == "text") {
    if (schema) schema.refuse("cannot go with the type text");
    return nullptr;
  }
  if (schema) return *schema.object();
  if (type == "json_object" && !format["json_schema"]) return any_object();
  (format.name() == "response_format" ? inner : schema).refuse("is missing");
}

Json read_answer_schema(const Field& body) {
  Json schema;
  std::string source;
  const auto take = [&](const Field& field, Json (*read)(const Field&)) {
    Json wanted = read(field);
    if (wanted.is_null() || wanted == schema) return;
    // Clients of other servers ask for any object beside the schema that says which.
    if (!schema.is_null() && wanted == any_object()) return;
    if (!schema.is_null() && schema != any_object()) {
      field.refuse(fmt::format("and {} give different schemas; keep one", source));
    }
    schema = std::move(wanted);
    source = field.name();
  };
  body["text"].check_spelling({"format"});
  body["output_config"].check_spelling({"format", "effort"});
  take(body["response_format"], read_output_format);
  take(body["text"]["format"], read_output_format);
  take(body["output_config"]["format"].or_else(body["output_format"]), read_output_format);
  take(body["json_schema"], read_bare_schema);
  take(body["guided_json"], read_bare_schema);
  take(body["structured_outputs"], read_structured_outputs);
  take(body["format"], read_ollama_format);
  return schema;
}

}  // namespace minnow::server
