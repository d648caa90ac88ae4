#include <utility>

#include "base/json.h"
#include "text/tokenizer/readers.h"

namespace minnow::text {
namespace {

constexpr size_t kMaxKeys = 4096;  // Json looks keys up in linear time.

/// Receives a tokenizer.json as it is parsed. The vocabulary and the merges, nearly all of the
/// file, go straight into flat tables; the rest becomes a Json.
class Collector final : public nlohmann::json_sax<Json> {
 public:
  explicit Collector(ModelDescription& model) : model_(model) {}

  /// Call it when the parse has ended. Returns the rest of the file.
  std::string finish() {
    if (model_.scores.size() != (vocabulary_is_list_ ? size_t(model_.pieces.size()) : 0)) {
      throw malformed("vocabulary");
    }
    model_.pieces.build_index();
    size_t begin = 0;
    for (const auto& [middle, end] : merge_ends_) {
      const std::string_view merge = std::string_view(merge_text_).substr(begin, end - begin);
      if (middle == end) {
        add_merge(model_, merge);
      } else {
        add_merge(model_, merge.substr(0, middle - begin), merge.substr(middle - begin));
      }
      begin = end;
    }
    return dump_json(settings_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool number_integer(int64_t value) override { return add_number(value); }
  bool number_unsigned(uint64_t value) override { return add_number(static_cast<int64_t>(value)); }
  bool number_float(double value, const std::string& /*text*/) override {
    return in_scored_entry() ? add_score(value) : add(value);
  }

  bool string(std::string& value) override {
    if (table_ == Table::kMerges) {
      const bool second = table_depth_ == 2 && ++entry_size_ == 2;
      merge_text_ += value;
      if (!second) merge_ends_.emplace_back(merge_text_.size(), 0);
      merge_ends_.back().second = merge_text_.size();
      return true;
    }
    if (!in_scored_entry()) return add(value);
    model_.pieces.append(value);
    return true;
  }

  bool key(std::string& name) override {
    key_ = name;
    return true;
  }

  bool start_object(size_t /*size*/) override { return open(Json::value_t::object); }
  bool start_array(size_t /*size*/) override { return open(Json::value_t::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw Error(ErrorCode::kBadModel,
                "not valid JSON at byte {}; the file is truncated or damaged, so download it again",
                position);
  }

 private:
  enum class Table { kNone, kVocabulary, kMerges };

  static Error malformed(std::string_view part) {
    return {ErrorCode::kBadModel, "an entry of the {} is malformed", part};
  }

  [[nodiscard]] bool in_scored_entry() const {
    return table_ == Table::kVocabulary && table_depth_ == 2;
  }

  bool add_score(double score) {
    model_.scores.push_back(score);
    return true;
  }

  bool add_number(int64_t value) {
    if (in_scored_entry()) return add_score(static_cast<double>(value));
    if (table_ != Table::kVocabulary || vocabulary_is_list_) return add(value);
    model_.pieces.set(checked_id(value), key_);
    return true;
  }

  Json& place(Json value) {
    if (table_ != Table::kNone) throw malformed(table_ == Table::kMerges ? "merges" : "vocabulary");
    if (open_.empty()) return settings_ = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    if (parent.size() >= kMaxKeys) {
      throw Error(ErrorCode::kBadModel, "this is JSON, but not a tokenizer.json");
    }
    return parent[key_] = std::move(value);
  }

  bool add(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json::value_t type) {
    const bool is_list = type == Json::value_t::array;
    const bool in_model = table_ == Table::kNone && open_.size() == 2 && section_ == "model";
    if (in_model && (key_ == "vocab" || key_ == "merges")) {
      table_ = key_ == "vocab" ? Table::kVocabulary : Table::kMerges;
      if (table_ == Table::kVocabulary) vocabulary_is_list_ = is_list;
      table_depth_ = 1;
    } else if (table_depth_ == 1 && is_list) {
      table_depth_ = 2;
      entry_size_ = 0;
    } else if (open_.size() < size_t{kMaxJsonDepth}) {
      if (open_.size() == 1) section_ = key_;
      open_.push_back(&place(type));
    } else {
      throw Error(ErrorCode::kBadModel, "the JSON is nested more than {} deep", kMaxJsonDepth);
    }
    return true;
  }

  bool close() {
    if (table_ == Table::kNone) {
      open_.pop_back();
    } else if (--table_depth_ == 0) {
      table_ = Table::kNone;
    }
    return true;
  }

  ModelDescription& model_;
  Json settings_;
  std::vector<Json*> open_;
  std::string section_;  // The top-level key being read.
  std::string key_;

  Table table_ = Table::kNone;
  int table_depth_ = 0;  // 1 inside a table, 2 inside one of its entries.
  int entry_size_ = 0;
  bool vocabulary_is_list_ = false;
  // Merges may come before the vocabulary, so they wait as text. Each has the ends of its two
  // halves, which are equal for the form "left right".
  std::string merge_text_;
  std::vector<std::pair<size_t, size_t>> merge_ends_;
};

}  // namespace

Description read_tokenizer_json(std::string_view contents) {
  Description description;
  Collector collector(description.model);
  Json::sax_parse(contents, &collector);
  apply_settings_json(collector.finish(), description);
  return description;
}

}  // namespace minnow::text
