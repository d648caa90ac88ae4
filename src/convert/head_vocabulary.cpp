#include "convert/head_vocabulary.h"

#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "base/json.h"
#include "base/line_ends.h"

namespace minnow::convert {
namespace {

using text::TokenId;

constexpr size_t kCommonTokens = 32768;
constexpr int64_t kMaxListBytes = 64 << 20;

// By its name or by its look, so that a list with a slip in it is refused, not taken for prose.
bool is_list(const std::filesystem::path& file, std::string_view contents) {
  return file.extension() == ".json" ||
         (contents.find_first_of("[0123456789") != std::string::npos &&
          contents.find_first_not_of("[]0123456789,;.-\" \t\r\n") == std::string::npos);
}

std::vector<TokenId> listed_tokens(const std::string& name, std::string_view contents,
                                   int64_t vocabulary) {
  const Json list = contents.find('[') == std::string::npos ? Json() : parse_json(contents, name);
  if (!list.is_array()) {
    throw Error(ErrorCode::kInvalidArgument, "{}: not a list of ids such as [1, 2, 3]", name);
  }
  std::vector<TokenId> tokens;
  std::vector<bool> seen(vocabulary);
  for (const Json& item : list) {
    const int64_t id = item.is_number_integer() ? item.get<int64_t>() : -1;
    if (id < 0 || id >= vocabulary) {
      throw Error(ErrorCode::kInvalidArgument, "{}: {} is not an id from 0 to {}", name,
                  dump_json(item).substr(0, 40), vocabulary - 1);
    }
    if (!seen[id]) tokens.push_back(static_cast<TokenId>(id));
    seen[id] = true;
  }
  return tokens;
}

// `counts` has an entry for each token. Of equally common ones the lower id wins.
std::vector<TokenId> commonest(const std::vector<int64_t>& counts, const text::Tokenizer& tokenizer,
                               int64_t vocabulary) {
  std::vector<TokenId> tokens(counts.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::erase_if(tokens, [&](TokenId id) { return counts[id] == 0; });
  if (tokens.empty()) return tokens;
  std::ranges::sort(tokens, {}, [&](TokenId id) { return std::pair(-counts[id], id); });
  tokens.resize(std::min(tokens.size(), kCommonTokens));
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    if (tokenizer.is_control(id)) tokens.push_back(id);
  }
  for (const char* markup : {"<think>", "</think>", "<tool_call>", "</tool_call>"}) {
    if (const auto id = tokenizer.find(markup)) tokens.push_back(*id);
  }
  std::erase_if(tokens, [&](TokenId id) { return id >= vocabulary; });
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  return tokens;
}

}  // namespace

std::vector<TokenId> head_vocabulary(const std::filesystem::path& file, std::string_view encoding,
                                     const text::Tokenizer& tokenizer, int64_t vocabulary) {
  if (file.empty()) {
    return commonest(std::vector<int64_t>(tokenizer.size(), 1), tokenizer, vocabulary);
  }
  const std::string contents = with_line_feeds(read_text_file(file, kMaxListBytes, encoding));
  std::vector<TokenId> tokens;
  if (is_list(file, contents)) {
    tokens = listed_tokens(file.string(), contents, vocabulary);
  } else {
    std::vector<int64_t> counts(tokenizer.size());
    for (const TokenId id : tokenizer.encode(contents)) ++counts[id];
    tokens = commonest(counts, tokenizer, vocabulary);
  }
  if (tokens.empty()) throw Error(ErrorCode::kInvalidArgument, "{}: no tokens", file.string());
  return tokens;
}

}  // namespace minnow::convert
