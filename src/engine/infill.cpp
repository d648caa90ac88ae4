#include "engine/infill.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "base/utf8.h"

namespace minnow::engine {
namespace {

using TokenIds = std::vector<text::TokenId>;

// No real text has as many for each of its tokens, so what lies beyond need not be encoded.
constexpr int64_t kMostBytesPerToken = 32;

/// The tokens that stand before each part of a prompt.
struct InfillForm {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;  // A form that has none puts the suffix first.
  // These two are for other files, and a model may lack them.
  std::string_view project = {};
  std::string_view file = {};
};

constexpr auto kInfillForms = std::to_array<InfillForm>({
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>",
     "<|file_sep|>"},                                                               // Qwen
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<repo_name>", "<file_sep>"},  // StarCoder
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},                               // SantaCoder
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},                         // DeepSeek
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},                      // GLM
    {"▁<PRE>", "▁<SUF>", "▁<MID>"},  // Code Llama, as added tokens,
    {" <PRE>", " <SUF>", " <MID>"},  // and as SentencePiece's.
    {"[PREFIX]", "[SUFFIX]", ""},    // Codestral
});

// With these a model leaves the gap, though they need not be among its end tokens.
constexpr auto kInfillEnds = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|fim_pad|>", "<fim_pad>", "<|file_separator|>", "▁<EOT>", " <EOT>"});

const InfillForm* find_infill_form(const text::Tokenizer& tokenizer) {
  for (const InfillForm& form : kInfillForms) {
    if (tokenizer.find(form.prefix) && tokenizer.find(form.suffix) &&
        (form.middle.empty() || tokenizer.find(form.middle))) {
      return &form;
    }
  }
  return nullptr;
}

void append_ids(TokenIds& ids, std::span<const text::TokenId> more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

int64_t count_of(const TokenIds& ids) { return static_cast<int64_t>(ids.size()); }

/// Encodes the parts of one model's prompts.
class InfillWriter {
 public:
  InfillWriter(const text::Tokenizer& tokenizer, const InfillForm& form)
      : tokenizer_(tokenizer),
        prefix_(token(form.prefix)),
        suffix_(token(form.suffix)),
        middle_(token(form.middle)),
        project_(token(form.project)),
        file_(token(form.file)) {}

  [[nodiscard]] TokenIds opening_text(std::string_view text) const {
    if (text.empty()) return {};
    return tokenizer_.encode(text::MarkedText{std::string(text), {{0, text.size()}}});
  }

  /// Without the space that some tokenizers put before a text.
  [[nodiscard]] TokenIds inner_text(std::string_view text) const {
    if (!tokenizer_.adds_leading_space()) return opening_text(text);
    const TokenIds lead = opening_text("\n");
    const TokenIds ids = opening_text("\n" + std::string(text));
    const auto [in_lead, rest] = std::ranges::mismatch(lead, ids);
    return in_lead == lead.end() ? TokenIds(rest, ids.end()) : opening_text(text);
  }

  [[nodiscard]] TokenIds other_file(const Gap::File& file) const {
    if (!knows_projects()) return inner_text(file.text + "\n\n");
    return marked(file_, fmt::format("{}\n{}", file.name, file.text));
  }

  /// `others` is a run of other_file().
  [[nodiscard]] TokenIds prompt(const TokenIds& others, const TokenIds& before,
                                const TokenIds& after, const TokenIds& start) const {
    TokenIds ids;
    const auto add = [&](const auto&... parts) { (append_ids(ids, parts), ...); };
    add(tokenizer_.prefix_ids());
    if (!others.empty() && knows_projects()) {
      add(marked(project_, "project\n"), others, marked(file_, "file\n"));
    } else {
      add(others);
    }
    if (middle_.empty()) {
      add(suffix_, after, prefix_, before, start);
    } else {
      add(prefix_, before, suffix_, after, middle_, start);
    }
    return ids;
  }

  [[nodiscard]] TokenIds ends() const {
    TokenIds ids;
    for (const TokenIds& mark : {prefix_, suffix_, middle_, project_, file_}) append_ids(ids, mark);
    for (const std::string_view end : kInfillEnds) append_ids(ids, token(end));
    return ids;
  }

 private:
  /// Empty if the vocabulary lacks it.
  [[nodiscard]] TokenIds token(std::string_view spelling) const {
    const auto id = spelling.empty() ? std::nullopt : tokenizer_.find(spelling);
    return id ? TokenIds{*id} : TokenIds();
  }

  [[nodiscard]] TokenIds marked(TokenIds mark, std::string_view text) const {
    append_ids(mark, inner_text(text));
    return mark;
  }

  [[nodiscard]] bool knows_projects() const { return !project_.empty() && !file_.empty(); }

  const text::Tokenizer& tokenizer_;
  TokenIds prefix_;
  TokenIds suffix_;
  TokenIds middle_;
  TokenIds project_;
  TokenIds file_;
};

/// What comes before a gap says more of it, so that has three quarters unless it needs less.
void cut_around_gap(TokenIds& before, TokenIds& after, int64_t room) {
  const int64_t kept_after = std::min(count_of(after), std::max(room / 4, room - count_of(before)));
  after.resize(kept_after);
  before.erase(before.begin(), before.end() - std::min(count_of(before), room - kept_after));
}

}  // namespace

bool can_infill(const text::Tokenizer& tokenizer) { return find_infill_form(tokenizer) != nullptr; }

bool ask_to_fill(ChatRequest& request, const llm::Model& model, const Gap& gap,
                 std::optional<int64_t> room) {
  const InfillForm* form = find_infill_form(model.tokenizer());
  if (form == nullptr) {
    throw Error(ErrorCode::kUnsupported,
                "this model does not support insert: it has no tokens for fill-in-the-middle, "
                "such as <|fim_prefix|>; use a model that was trained on code");
  }
  const auto most_bytes = static_cast<size_t>(kMostBytesPerToken * model.context());
  if (gap.start.size() + (room ? 0 : gap.before.size() + gap.after.size()) > most_bytes) {
    throw Error(ErrorCode::kContextFull,
                "prompt is too long: it has over {} bytes, and the context holds {} tokens",
                most_bytes, model.context());
  }
  const InfillWriter writer(model.tokenizer(), *form);
  const TokenIds start = writer.inner_text(gap.start);
  const size_t skipped = gap.before.size() - std::min(gap.before.size(), most_bytes);
  TokenIds before = writer.opening_text(repair_utf8(gap.before.substr(skipped)));
  TokenIds after = writer.inner_text(repair_utf8(gap.after.substr(0, most_bytes)));
  const int64_t limit = room.value_or(INT64_MAX);
  bool is_cut = count_of(writer.prompt({}, before, after, start)) > limit;
  if (is_cut) {
    const int64_t frame = count_of(writer.prompt({}, {}, {}, start));
    cut_around_gap(before, after, std::max<int64_t>(limit - frame, 0));
  }

  TokenIds others;
  const TokenIds any_other = {0};
  const int64_t taken = count_of(writer.prompt(any_other, before, after, start)) - 1;
  for (size_t left = gap.others.size(); left > 0; --left) {
    const Gap::File& file = gap.others[left - 1];
    is_cut = is_cut || file.name.size() + file.text.size() > most_bytes;
    const TokenIds ids = is_cut ? TokenIds() : writer.other_file(file);
    is_cut = is_cut || taken + count_of(others) + count_of(ids) > limit;
    if (is_cut) break;
    others.insert(others.begin(), ids.begin(), ids.end());
  }
  request.input = RawPrompts{writer.prompt(others, before, after, start)};
  append_ids(request.stop_ids, writer.ends());
  return is_cut;
}

}  // namespace minnow::engine
