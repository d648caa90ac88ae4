#include "text/tokenizer/description.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace minnow::text {

TokenId Description::added_id(std::string_view text) const {
  const auto found = std::ranges::find(added, text, &AddedToken::text);
  return found == added.end() ? kNoToken : found->id;
}

bool Description::is_byte_level() const {
  return std::ranges::count(pre_tokenizer, PreTokenizerStep::Kind::kByteLevel,
                            &PreTokenizerStep::kind) > 0;
}

bool Description::adds_leading_space() const {
  const auto prepends = [](const NormalizerStep& step) {
    return step.kind == NormalizerStep::Kind::kPrepend && step.content == kSpaceMark;
  };
  const auto prefixes = [](const PreTokenizerStep& step) {
    return step.prefix != SpacePrefix::kNever;
  };
  return model.kind == ModelKind::kWordPiece || std::ranges::any_of(normalizer, prepends) ||
         std::ranges::any_of(pre_tokenizer, prefixes);
}

TokenId Description::size() const {
  TokenId count = model.pieces.size();
  for (const AddedToken& token : added) count = std::max(count, token.id + 1);
  return count;
}

void Description::check_ids() const {
  if (model.pieces.size() == 0) throw Error(ErrorCode::kBadModel, "the vocabulary is empty");
  constexpr size_t kMaxListedIds = 1024;  // Each added token is compared with them all.
  if (std::max(stop_ids.size(), prefix_ids.size()) > kMaxListedIds) {
    throw Error(ErrorCode::kBadModel, "it lists more than {} stop or prefix ids", kMaxListedIds);
  }
  const auto check = [count = size()](TokenId id, std::string_view role) {
    if (id >= 0 && id < count) return;
    throw Error(ErrorCode::kBadModel, "the {} id {} is beyond the vocabulary of {} tokens", role,
                id, count);
  };
  for (const TokenId id : stop_ids) check(id, "stop");
  for (const TokenId id : prefix_ids) check(id, "prefix");
  if (model.unknown != kNoToken) check(model.unknown, "unknown token's");
}

void add_merge(ModelDescription& model, std::string_view left, std::string_view right) {
  const Merge merge{.left = model.pieces.find(left), .right = model.pieces.find(right)};
  if (merge.left == kNoToken || merge.right == kNoToken) {
    throw Error(ErrorCode::kBadModel, "merge {} names \"{}\", which is not in the vocabulary",
                model.merges.size() + 1,
                repair_utf8((merge.left == kNoToken ? left : right).substr(0, 80)));
  }
  model.merges.push_back(merge);
}

void add_merge(ModelDescription& model, std::string_view pair) {
  const size_t space = pair.find(' ');
  if (space == std::string_view::npos) {
    throw Error(ErrorCode::kBadModel, "merge {} is not two tokens", model.merges.size() + 1);
  }
  add_merge(model, pair.substr(0, space), pair.substr(space + 1));
}

void add_bert_normalizer(std::vector<NormalizerStep>& steps, BertOptions options) {
  using enum NormalizerStep::Kind;
  if (options.clean) steps.push_back({.kind = kCleanControls});
  if (options.chinese) steps.push_back({.kind = kPadChinese});
  if (options.strip_accents) steps.push_back({.kind = kStripAccents});
  if (options.lowercase) steps.push_back({.kind = kLowercase});
}

}  // namespace minnow::text
