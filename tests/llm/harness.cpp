#include "harness.h"

#include <map>
#include <random>

#include "backends/cpu/cpu_backend.h"
#include "base/files.h"
#include "base/json.h"
#include "models/tiny_model.h"

namespace minnow::llm {
namespace {

constexpr const char* kRewritingTemplate = R"(
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\n' }}
{%- if message.role == 'assistant' and loop.last %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- if message.content is string %}{{ message.content }}
{%- else %}{% for part in message.content %}
{{- part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}
{%- endfor %}{% endif %}
{{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
{{- '<|im_start|>assistant\n<think>\n' }}
{%- if not enable_thinking %}{{ '\n</think>\n\n' }}{% endif %}
{%- endif %})";

}  // namespace

INSTANTIATE_TEST_SUITE_P(, EachFamily, testing::Values("llama", "qwen3_5"),
                         [](const auto& test) { return test.param; });

const std::filesystem::path& tiny_bundle(const std::string& family) {
  static const test::TempDir root;
  static std::map<std::string, std::filesystem::path> written;
  if (!written.contains(family)) {
    written[family] = test::write_tiny_bundle(
        root / family, {.family = family, .tied = family == "llama", .tower = family == "qwen3_5"});
  }
  return written[family];
}

Bundle bundle_of(const std::string& keys, const Monitor& monitor) {
  return {"folder", parse_json(keys, "keys"), monitor};
}

Settings settings_of(const Bundle& bundle, const Overrides& flags, const Overrides& profile,
                     const Monitor& monitor) {
  return resolve_settings(load::BundleSource(bundle).read_settings(monitor), flags, profile);
}

std::shared_ptr<const Model> load(const std::filesystem::path& folder, const Overrides& flags,
                                  const std::string& patch) {
  Bundle bundle = Bundle::open(folder);
  if (patch != "{}") {
    Json keys = bundle.config();
    keys.merge_patch(parse_json(patch, "patch"));
    bundle = Bundle(folder, keys);
  }
  Settings settings = settings_of(bundle, flags);
  settings.cache_dir.clear();
  return load::load_model(load::BundleSource(bundle), settings,
                          make_cpu_backend({.threads = flags.threads.value_or(1)}));
}

std::shared_ptr<const Model> tiny_model(const std::string& family, const Overrides& flags) {
  const Json rewriting = {{"jinja", {{"chat_template", kRewritingTemplate}}}};
  return load(tiny_bundle(family), flags, family == "qwen3_5" ? dump_json(rewriting) : "{}");
}

void patch_file(const std::filesystem::path& path, const std::string& patch) {
  Json keys = read_json_file(path);
  keys.merge_patch(parse_json(patch, "patch"));
  write_file(path, dump_json(keys));
}

std::vector<TokenId> some_ids(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> ids(count);
  for (TokenId& id : ids) id = static_cast<TokenId>(random() % 280);
  return ids;
}

Prompt prompt_of(const Model& model, const std::vector<Message>& messages,
                 std::optional<bool> thinking) {
  Json list = Json::array();
  Chat chat{.messages = &list, .thinking = thinking};
  for (const Message& message : messages) {
    Json parts(message.images.size(), Json{{"type", "image"}});
    parts.push_back({{"type", "text"}, {"text", message.text}});
    list.push_back(
        {{"role", message.role}, {"content", message.images.empty() ? Json(message.text) : parts}});
    chat.images.insert(chat.images.end(), message.images.begin(), message.images.end());
  }
  return chat_prompt(model, chat);
}

ReplyOptions greedy(int64_t tokens) {
  return {.sampling = {.temperature = 0}, .max_tokens = tokens, .ignore_eos = true};
}

ReplyOptions recording(Recorded& recorded, ReplyOptions options) {
  options.on_delta = [&recorded, next = options.on_delta](const Delta& delta) {
    recorded.logits.insert(recorded.logits.end(), delta.logits.begin(), delta.logits.end());
    if (!delta.text.empty()) recorded.pieces.emplace_back(delta.text);
    if (next) next(delta);
  };
  return options;
}

Recorded record(Conversation& conversation, const Prompt& prompt, const ReplyOptions& options,
                const Monitor& monitor) {
  Recorded recorded;
  recorded.reply = conversation.reply(prompt, recording(recorded, options), monitor);
  return recorded;
}

Recorded cold(const std::shared_ptr<const Model>& model, const Prompt& prompt,
              const ReplyOptions& options) {
  Conversation conversation(model, nullptr, 0);
  return record(conversation, prompt, options);
}

testing::AssertionResult identical(const Recorded& found, const Recorded& wanted) {
  const Reply& a = found.reply;
  const Reply& b = wanted.reply;
  if (b.ids.empty()) return testing::AssertionFailure() << "there is nothing to compare";
  if (a.ids != b.ids) {
    return testing::AssertionFailure()
           << testing::PrintToString(a.ids) << " against " << testing::PrintToString(b.ids);
  }
  if (found.logits != wanted.logits) return testing::AssertionFailure() << "the logits differ";
  if (a.text != b.text || a.reasoning != b.reasoning || a.finish_reason != b.finish_reason) {
    return testing::AssertionFailure() << "'" << a.text << "' against '" << b.text << "'";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Warnings::have(std::string_view part) const {
  for (const std::string& warning : all) {
    if (warning.find(part) != std::string::npos) return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << testing::PrintToString(all);
}

}  // namespace minnow::llm
