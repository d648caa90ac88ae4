#include <algorithm>
#include <map>
#include <set>

#include "base/json.h"
#include "text/tokenizer/readers.h"

namespace minnow::text {
namespace {

Json added_tokens_json(const std::vector<AddedToken>& tokens) {
  Json list = Json::array();
  for (const AddedToken& token : tokens) {
    list.push_back({{"id", token.id},
                    {"content", token.text},
                    {"special", token.special},
                    {"lstrip", token.strip_left},
                    {"rstrip", token.strip_right},
                    {"single_word", token.single_word},
                    {"normalized", token.normalized}});
  }
  return list;
}

}  // namespace

void add_extra_tokens(const ExtraTokens& extra, Description& description) {
  if (description.settings_json.empty() || (extra.defined.empty() && extra.mentioned.empty())) {
    return;
  }
  std::vector<AddedToken>& added = description.added;
  std::map<std::string, size_t> places;  // In `added`, by text.
  std::set<TokenId> stored_ids;
  for (size_t place = 0; place < added.size(); ++place) {
    places.emplace(added[place].text, place);
    stored_ids.insert(added[place].id);
  }
  TokenId next = description.size();
  const auto add = [&](AddedToken token) {
    token.id = description.model.pieces.find(token.text);
    if (token.text.empty() || (token.id == kNoToken && next >= extra.limit)) return;
    if (token.id == kNoToken) token.id = checked_id(next++);
    places.emplace(token.text, added.size());
    added.push_back(std::move(token));
  };
  for (AddedToken token : extra.defined) {
    if (const auto place = places.find(token.text); place == places.end()) {
      add(std::move(token));
    } else {
      AddedToken& stored = added[place->second];
      token.id = stored.id;
      token.special |= stored.special;
      stored = std::move(token);
    }
  }
  for (const AddedToken& token : extra.mentioned) {
    if (!places.contains(token.text) && !stored_ids.contains(token.id)) add(token);
  }
  Json settings = parse_json(description.settings_json, "its settings", ErrorCode::kBadModel);
  settings["added_tokens"] = added_tokens_json(added);
  description.settings_json = dump_json(settings);
}

}  // namespace minnow::text
