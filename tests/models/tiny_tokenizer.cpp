#include "models/tiny_tokenizer.h"

#include <vector>

#include "base/files.h"
#include "base/json.h"
#include "base/utf8.h"

namespace minnow::test {
namespace {

constexpr const char* kHeaderTemplate = R"({{- bos_token }}
{%- for message in messages %}
{{- '<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' }}
{{- message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}
)";

constexpr const char* kChatMlTurns = R"({%- if tools %}
{{- '<|im_start|>system\nTo use a tool, write JSON inside <tool_call></tool_call>.\n' }}
{%- for tool in tools %}{{ tool | tojson + '\n' }}{% endfor %}
{{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\n' }}
{%- if message.content is string %}{{ message.content }}
{%- elif message.content %}
{%- for part in message.content %}
{%- if part.type == 'text' %}{{ part.text }}{% else %}{{ IMAGE }}{% endif %}
{%- endfor %}
{%- endif %}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson + '}\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
{{- '<|im_start|>assistant\n' }}
)";

constexpr const char* kThinking =
    R"({{- '<think>\n' if enable_thinking else '<think>\n\n</think>\n\n' }})";

std::string chat_template(const std::string& family) {
  if (family == "llama") return kHeaderTemplate;
  std::string source = kChatMlTurns;
  const std::string slot = "IMAGE";
  source.replace(source.find(slot), slot.size(),
                 family == "qwen3_5" ? "'<|vision_start|><|image_pad|><|vision_end|>'" : "''");
  return source + (family == "qwen2" ? "" : kThinking) + "{%- endif %}";
}

std::vector<std::string> added_tokens(const std::string& family) {
  if (family == "llama") {
    return {"<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>",
            "<|eot_id|>"};
  }
  return {"<|endoftext|>", "<|im_start|>", "<|im_end|>",   "<|vision_start|>", "<|vision_end|>",
          "<|image_pad|>", "<tool_call>",  "</tool_call>", "<think>",          "</think>"};
}

Json byte_pair_model() {
  Json vocabulary = Json::object();
  char32_t stand_in = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    std::string letter;
    append_utf8(letter, printable ? byte : stand_in++);
    vocabulary[letter] = byte;
  }
  const Json merges{"Ġ t", "h e", "Ġ a",  "i n",   "Ġt he", "e r", "o n", "r e",
                    "Ġ s", "a t", "e n",  "Ġ w",   "Ġ o",   "i s", "o r", "e s",
                    "i t", "a n", "in g", "Ġ c",   "Ġ b",   "o u", "e d", "Ġo f",
                    "a l", "a r", "n d",  "Ġa nd", "Ġt o",  "l l", "s t", "Ġ in"};
  for (std::string token : merges) {
    const size_t id = vocabulary.size();
    vocabulary[token.erase(token.find(' '), 1)] = id;
  }
  return {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", merges}};
}

Json prepend(const std::string& token, int64_t id) {
  const Json special{{"SpecialToken", {{"id", token}, {"type_id", 0}}}};
  const auto part = [](const char* name) {
    return Json{{"Sequence", {{"id", name}, {"type_id", 0}}}};
  };
  const Json entry{{"id", token}, {"ids", Json::array({id})}, {"tokens", Json::array({token})}};
  return {{"type", "TemplateProcessing"},
          {"single", Json::array({special, part("A")})},
          {"pair", Json::array({special, part("A"), part("B")})},
          {"special_tokens", {{token, entry}}}};
}

}  // namespace

std::map<std::string, int64_t> write_tiny_tokenizer(const std::filesystem::path& folder,
                                                    const std::string& family) {
  const Json bytes{{"type", "ByteLevel"},
                   {"add_prefix_space", false},
                   {"trim_offsets", false},
                   {"use_regex", true}};
  Json tokenizer{{"version", "1.0"},          {"added_tokens", Json::array()},
                 {"normalizer", nullptr},     {"pre_tokenizer", bytes},
                 {"post_processor", nullptr}, {"decoder", bytes},
                 {"model", byte_pair_model()}};
  std::map<std::string, int64_t> ids;
  for (const std::string& token : added_tokens(family)) {
    const auto id = static_cast<int64_t>(tokenizer["model"]["vocab"].size() + ids.size());
    ids[token] = id;
    tokenizer["added_tokens"].push_back({{"id", id},
                                         {"content", token},
                                         {"single_word", false},
                                         {"lstrip", false},
                                         {"rstrip", false},
                                         {"normalized", false},
                                         {"special", token.starts_with("<|")}});
  }
  Json settings{{"chat_template", chat_template(family)}, {"eos_token", "<|im_end|>"}};
  if (family == "llama") {
    const std::string bos = "<|begin_of_text|>";
    tokenizer["post_processor"] = prepend(bos, ids.at(bos));
    settings["bos_token"] = bos;
    settings["eos_token"] = "<|eot_id|>";
  }
  write_file(folder / "tokenizer.json", dump_json(tokenizer));
  write_file(folder / "tokenizer_config.json", dump_json(settings, 2));
  return ids;
}

}  // namespace minnow::test
