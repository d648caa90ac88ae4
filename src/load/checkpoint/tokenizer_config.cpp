#include "load/checkpoint/tokenizer_config.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <tuple>

#include "base/files.h"
#include "base/json.h"
#include "base/line_ends.h"
#include "load/checkpoint/config.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;
using text::AddedToken;

/// In the order in which transformers adds them.
constexpr std::array kStandardTokens = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};

/// One of the JSON files; an empty object if it is absent.
class TokenFile {
 public:
  explicit TokenFile(const fs::path& path) : path_(path.string()) {
    std::error_code error;
    if (fs::exists(path, error)) root_ = read_json_file(path, ErrorCode::kBadModel);
    if (!root_.is_object()) throw Error(ErrorCode::kBadModel, "{}: not an object", path_);
  }

  [[nodiscard]] const Json& root() const { return root_; }

  /// Null if absent.
  [[nodiscard]] const Json& operator[](const char* key) const {
    static const Json kAbsent;
    return root_.contains(key) ? root_[key] : kAbsent;
  }

  [[nodiscard]] Error fault(std::string_view key, std::string_view complaint) const {
    return {ErrorCode::kBadModel, "{}: '{:.80}' {}", path_, key, complaint};
  }

  /// A token is saved as a string, or as an object with its options.
  [[nodiscard]] AddedToken token(std::string_view key, const Json& saved, bool special) const {
    if (saved.is_string()) return {.text = saved.get<std::string>(), .special = special};
    if (!saved.contains("content") || !saved["content"].is_string()) {
      throw fault(key, "must be a token: a string, or an object with its 'content'");
    }
    const auto option = [&](const char* name, bool fallback) {
      return saved.contains(name) && saved[name].is_boolean() ? saved[name].get<bool>() : fallback;
    };
    special = special || option("special", false);
    return {.text = saved["content"].get<std::string>(),
            .special = special,
            .strip_left = option("lstrip", false),
            .strip_right = option("rstrip", false),
            .single_word = option("single_word", false),
            .normalized = option("normalized", !special)};
  }

 private:
  std::string path_;
  Json root_ = Json::object();
};

using NamedTokens = std::vector<std::pair<std::string, AddedToken>>;

/// The file's tokens replace those of the same name.
void read_named_tokens(const TokenFile& file, NamedTokens& named) {
  const auto set = [&](const std::string& name, const Json& saved) {
    auto place = std::ranges::find(named, name, &NamedTokens::value_type::first);
    if (place == named.end()) place = named.insert(place, {name, {}});
    place->second = file.token(name, saved, /*special=*/true);
  };
  for (const auto& [key, saved] : file.root().get_ref<const Json::object_t&>()) {
    // Switches such as `add_bos_token` have such names too.
    if (key.ends_with("_token") && (saved.is_string() || saved.contains("content")))
      set(key, saved);
  }
  if (const Json& extra = file["extra_special_tokens"]; extra.is_object()) {
    for (const auto& [key, saved] : extra.get_ref<const Json::object_t&>()) set(key, saved);
  }
}

/// Returns whether the file has such a list.
bool read_listed_tokens(const TokenFile& file, const char* key, std::vector<AddedToken>& tokens) {
  if (!file[key].is_array()) return false;
  for (const Json& saved : file[key]) tokens.push_back(file.token(key, saved, /*special=*/true));
  return true;
}

void sort_by_id(std::vector<AddedToken>& tokens) {
  std::ranges::sort(tokens, {}, [](const AddedToken& one) { return std::tie(one.id, one.text); });
}

std::vector<AddedToken> read_defined_tokens(const TokenFile& settings) {
  const char* const key = "added_tokens_decoder";
  if (!settings[key].is_object()) throw settings.fault(key, "is not an object");
  std::vector<AddedToken> tokens;
  for (const auto& [id, saved] : settings[key].get_ref<const Json::object_t&>()) {
    AddedToken& token = tokens.emplace_back(settings.token(key, saved, /*special=*/false));
    const char* end = id.data() + id.size();
    if (std::from_chars(id.data(), end, token.id).ptr != end) {
      throw settings.fault(key, fmt::format("has the key '{:.40}', which is no id", id));
    }
  }
  sort_by_id(tokens);
  return tokens;
}

/// Those of added_tokens.json, which has only texts and ids. Those that `special` names are
/// special.
std::vector<AddedToken> read_numbered_tokens(const TokenFile& file,
                                             const std::vector<AddedToken>& special) {
  std::vector<AddedToken> tokens;
  for (const auto& [spelling, id] : file.root().get_ref<const Json::object_t&>()) {
    if (!id.is_number_unsigned() || id > INT32_MAX) throw file.fault(spelling, "must have an id");
    const bool is_special = std::ranges::count(special, spelling, &AddedToken::text) > 0;
    tokens.push_back({.id = id.get<text::TokenId>(),
                      .text = spelling,
                      .special = is_special,
                      .normalized = !is_special});
  }
  sort_by_id(tokens);
  return tokens;
}

/// Empty if there is no such file.
std::string read_jinja_file(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) return "";
  // Python reads it with universal newlines.
  return with_line_feeds(read_text_file(path, 1 << 24));
}

}  // namespace

std::string TokenizerConfig::token_named(std::string_view name) const {
  const auto found =
      std::ranges::find(named_tokens, name, &decltype(named_tokens)::value_type::first);
  return found == named_tokens.end() ? "" : found->second;
}

TokenizerConfig read_tokenizer_config(const fs::path& folder, int64_t vocabulary) {
  const TokenFile settings(folder / "tokenizer_config.json");
  const TokenFile map(folder / "special_tokens_map.json");
  // transformers reads the two other files only for checkpoints from before this key.
  const bool legacy = settings["added_tokens_decoder"].is_null();

  NamedTokens named;
  for (const char* name : kStandardTokens) named.emplace_back(name, AddedToken());
  read_named_tokens(settings, named);
  if (legacy) read_named_tokens(map, named);
  std::erase_if(named, [](const auto& entry) { return entry.second.text.empty(); });

  TokenizerConfig config{.extra = {.limit = static_cast<text::TokenId>(vocabulary)}};
  std::vector<AddedToken> special;
  for (const auto& [name, token] : named) {
    config.named_tokens.emplace_back(name, token.text);
    special.push_back(token);
  }
  read_listed_tokens(settings, "extra_special_tokens", special);
  bool has_list = special.size() > named.size() ||
                  read_listed_tokens(settings, "additional_special_tokens", special);
  if (legacy) {
    has_list |= read_listed_tokens(map, "extra_special_tokens", special);
    config.extra.mentioned = read_numbered_tokens(TokenFile(folder / "added_tokens.json"), special);
    if (!has_list) read_listed_tokens(map, "additional_special_tokens", special);
  } else {
    config.extra.defined = read_defined_tokens(settings);
  }
  config.extra.mentioned.insert(config.extra.mentioned.end(), special.begin(), special.end());

  // A template needs these two, wherever they are.
  for (const char* name : {"bos_token", "eos_token"}) {
    if (!config.token_named(name).empty() || map[name].is_null()) continue;
    config.named_tokens.emplace_back(name, map.token(name, map[name], /*special=*/true).text);
  }
  return config;
}

text::NamedTemplates read_templates(const fs::path& folder) {
  const fs::path more = folder / "additional_chat_templates";
  text::NamedTemplates found{read_jinja_file(more / "default.jinja"),
                             read_jinja_file(more / "tool_use.jinja")};
  if (found.chat.empty()) found.chat = read_jinja_file(folder / "chat_template.jinja");
  for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
    if (!found.chat.empty()) break;
    const Config holder = Config::read_if_present(folder / name);
    const Json* stored = holder.find("chat_template");
    if (stored == nullptr) continue;
    text::NamedTemplates listed = text::read_named_templates(
        *stored, fmt::format("{}: 'chat_template'", (folder / name).string()));
    found.chat = std::move(listed.chat);
    if (found.tools.empty()) found.tools = std::move(listed.tools);
  }
  if (found.chat.empty()) found.chat = found.tools;
  return found;
}

}  // namespace minnow::load
