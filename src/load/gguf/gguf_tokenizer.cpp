#include "load/gguf/gguf_tokenizer.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/json.h"
#include "load/chat_format.h"
#include "text/tokenizer/splitting_rules.h"

namespace minnow::load {
namespace {

using text::Description;
using text::TokenId;

constexpr const char* kTemplateKey = "chat_template";
constexpr const char* kToolTemplateKey = "chat_template.tool_use";

// The values of "tokenizer.ggml.token_type".
constexpr double kNormalToken = 1;
constexpr double kUnknownToken = 2;
constexpr double kControlToken = 3;
constexpr double kUserToken = 4;
constexpr double kUnusedToken = 5;

// Older converters took these for ordinary pieces, or for words that a user had added.
constexpr auto kTurnTokens =
    std::to_array<std::string_view>({"<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|end|>",
                                     "<|endoftext|>", "<start_of_turn>", "<end_of_turn>"});

// The names that llama.cpp takes to start a text with a BOS, where the file does not say.
constexpr std::string_view kSplittersWithBos =
    " llama3 llama-v3 llama-bpe falcon3 falcon-h1 pixtral midm-2.0 lfm2 tekken ";

// It reads every setting first, since those errors name the file and the others do not.
class VocabularyReader {
 public:
  explicit VocabularyReader(const GgufModel& model)
      : model_(model),
        settings_(model.tokens),
        kind_(settings_.text("ggml.model")),
        splitter_(settings_.text("ggml.pre", "")),
        hints_{.model_type = model.architecture,
               .template_text = settings_.text(kToolTemplateKey, "")} {
    if (!is_among(kind_, " gpt2 llama bert ")) {
      throw settings_.unsupported("ggml.model", "the tokenizer may be gpt2, llama or bert");
    }
  }

  text::Tokenizer read() && {
    naming_file([&] { read_pieces(); });
    if (splitter_.empty() || splitter_ == "default") name_splitter();
    read_roles();
    if (kind_ == "gpt2") {
      read_byte_level();
    } else if (kind_ == "llama") {
      read_sentencepiece();
    } else {
      read_wordpiece();
    }
    return naming_file([&] {
      out_.check_ids();
      return text::Tokenizer::from(std::move(out_), hints_);
    });
  }

 private:
  template <typename Work>
  auto naming_file(const Work& work) -> decltype(work()) {
    try {
      return work();
    } catch (const Error& error) {
      throw error.within(model_.file.path().string());
    }
  }

  // One for each token.
  [[nodiscard]] std::vector<double> numbers_of(const char* key, size_t count, double usual) const {
    std::vector<double> numbers = model_.file.metadata().numbers(key);
    if (numbers.empty()) numbers.assign(count, usual);
    if (numbers.size() < count) {
      throw Error(ErrorCode::kBadModel, "'{}' has {} items for {} tokens", key, numbers.size(),
                  count);
    }
    return numbers;
  }

  void read_pieces() {
    const auto tokens = model_.file.metadata().texts("tokenizer.ggml.tokens");
    const auto types = numbers_of("tokenizer.ggml.token_type", tokens.size(), kNormalToken);
    if (kind_ == "llama") out_.model.scores = numbers_of("tokenizer.ggml.scores", tokens.size(), 0);
    text::PieceTable& pieces = out_.model.pieces;
    const bool is_wordpiece = kind_ == "bert";
    const gguf::Tensor* table = model_.file.find("token_embd.weight");
    for (const std::string_view token : tokens) {
      const TokenId id = pieces.size();
      // Ollama's Gemma 3 calls its image token a user's word, though the model has no row for it.
      const bool lacks_row = table != nullptr && id >= table->rows();
      const bool is_special = types[id] == kControlToken || types[id] == kUnknownToken ||
                              (types[id] == kUserToken && lacks_row);
      if (types[id] == kUnusedToken && token.starts_with("[PAD")) {
        pieces.append("");  // The converter made it up, for a row that no token has.
      } else if (is_wordpiece && !is_special) {
        pieces.append(as_wordpiece(token));
      } else {
        pieces.append(token);
      }
      if (types[id] == kUnknownToken) out_.model.unknown = id;
      if (is_special || types[id] == kUserToken) {
        out_.added.push_back({.id = id, .text = std::string(pieces[id]), .special = is_special});
      }
    }
    pieces.build_index();
  }

  // Ollama's converter writes "default" for a pre-tokenizer that it does not know.
  void name_splitter() {
    if (model_.architecture == "mistral3") {
      splitter_ = "tekken";
    } else if (model_.architecture == "lfm2") {
      splitter_ = "lfm2";
    } else if (model_.architecture == "llama" && out_.has_added("<|start_header_id|>")) {
      splitter_ = "llama-bpe";
    }
  }

  // The file marks the pieces that start a word, where WordPiece marks the others.
  static std::string as_wordpiece(std::string_view token) {
    if (token.starts_with(text::kSpaceMark))
      return std::string(token.substr(text::kSpaceMark.size()));
    const bool is_tag = token.size() > 2 && token.starts_with('[') && token.ends_with(']');
    return (is_tag ? "" : "##") + std::string(token);
  }

  void make_control(TokenId id) {
    auto found = std::ranges::find(out_.added, id, &text::AddedToken::id);
    if (found == out_.added.end()) {
      found = out_.added.insert(found, {.id = id, .text = std::string(out_.model.pieces[id])});
    }
    found->special = true;
  }

  [[nodiscard]] std::optional<TokenId> token_of(const char* key) const {
    return stated_token(model_, key, out_.model.pieces.size());
  }

  void read_roles() {
    const bool is_sentencepiece = kind_ == "llama";
    const auto or_usual = [&](const char* key, TokenId usual) {
      const bool applies = is_sentencepiece && !settings_.has(key) && out_.model.pieces.has(usual);
      return applies ? std::optional(usual) : token_of(key);
    };
    for (const std::optional<TokenId> id :
         {or_usual("ggml.eos_token_id", 2), token_of("ggml.eot_token_id"),
          token_of("ggml.eom_token_id")}) {
      if (id) out_.stop_ids.push_back(*id);
    }
    // Only Ollama's files have this list.
    for (const int64_t id : settings_.integers("ggml.eos_token_ids")) {
      if (id >= 0 && id < out_.model.pieces.size())
        out_.stop_ids.push_back(static_cast<TokenId>(id));
    }
    const std::optional<TokenId> bos = or_usual("ggml.bos_token_id", 1);
    if (bos && settings_.flag("ggml.add_bos_token",
                              is_sentencepiece || is_among(splitter_, kSplittersWithBos))) {
      out_.prefix_ids = {*bos};
      make_control(*bos);
    }
    for (const TokenId id : out_.stop_ids) make_control(id);
    for (const std::string_view name : kTurnTokens) {
      if (const TokenId id = out_.model.pieces.find(name); id != text::kNoToken) make_control(id);
    }
    out_.model.unknown = token_of("ggml.unknown_token_id").value_or(out_.model.unknown);
    out_.chat.chat_template = settings_.text(kTemplateKey, "");
  }

  void read_byte_level() {
    // The oldest files name none, and their tokens are a better guide than any one default.
    const auto family = splitter_.empty() ? text::byte_level_family(out_, hints_)
                                          : text::named_byte_level_family(splitter_);
    if (!family) throw settings_.unsupported("ggml.pre", "that pre-tokenizer is unknown");
    // The file states no normaliser, and llama.cpp applies none, even where a checkpoint has NFC.
    out_.pre_tokenizer = family->pre_tokenizer;
    out_.model.whole_words = family->whole_words;
    out_.model.unknown = text::kNoToken;
    naming_file([&] {
      for (const std::string_view pair : model_.file.metadata().texts("tokenizer.ggml.merges")) {
        text::add_merge(out_.model, pair);
      }
    });
    // A vocabulary of tiktoken's has none, and its ids are the ranks.
    if (out_.model.merges.empty()) out_.model.kind = text::ModelKind::kScoreBpe;
  }

  void read_sentencepiece() {
    out_.model.kind = text::ModelKind::kScoreBpe;
    out_.model.byte_fallback = true;
    text::apply_sentencepiece_family(out_, hints_);
    if (!settings_.has("ggml.add_space_prefix")) return;
    constexpr auto kPrepend = text::NormalizerStep::Kind::kPrepend;
    std::erase_if(out_.normalizer, [](const auto& step) { return step.kind == kPrepend; });
    if (settings_.flag("ggml.add_space_prefix", true)) {
      out_.normalizer.insert(out_.normalizer.begin(),
                             {.kind = kPrepend, .content = std::string(text::kSpaceMark)});
    }
  }

  void read_wordpiece() {
    out_.model.kind = text::ModelKind::kWordPiece;
    if (out_.model.unknown == text::kNoToken) out_.model.unknown = out_.model.pieces.find("[UNK]");
    const bool lowers =
        settings_.flag("ggml.normalizer.lowercase", out_.model.pieces.find("A") == text::kNoToken);
    text::add_bert_normalizer(
        out_.normalizer, {.strip_accents = settings_.flag("ggml.normalizer.strip_accents", lowers),
                          .lowercase = lowers});
    out_.pre_tokenizer = {{.kind = text::PreTokenizerStep::Kind::kBert}};
  }

  const GgufModel& model_;
  const Config& settings_;
  std::string kind_;
  std::string splitter_;
  text::TokenizerHints hints_;
  Description out_;
};

// One exchange in each family's framing, by a token that only the family has. Ollama keeps its
// templates apart, so its files may have none.
constexpr auto kExchanges = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"<|im_start|>", "<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n"},
    {"<start_of_turn>", "<start_of_turn>user\n%s<end_of_turn>\n<start_of_turn>model\n"},
    {"<|start_header_id|>",
     "<|start_header_id|>user<|end_header_id|>\n\n%s<|eot_id|>"
     "<|start_header_id|>assistant<|end_header_id|>\n\n"},
    {"<|end|>", "<|user|>\n%s<|end|>\n<|assistant|>\n"},
    {"</s>", "[INST] %s [/INST]"},
});

}  // namespace

std::optional<TokenId> stated_token(const GgufModel& model, const char* key, int64_t vocabulary) {
  // Some converters write -1, or the largest unsigned number, for none.
  const std::vector<int64_t> ids = model.tokens.integers(key);
  if (ids.empty() || ids[0] < 0 || ids[0] >= vocabulary) return std::nullopt;
  return static_cast<TokenId>(ids[0]);
}

text::Tokenizer read_gguf_tokenizer(const GgufModel& model) {
  return VocabularyReader(model).read();
}

llm::ChatFormat read_gguf_chat_format(const GgufModel& model, const text::Tokenizer& tokenizer) {
  const auto text_of = [&](const char* key) {
    return std::string(tokenizer.bytes(stated_token(model, key, tokenizer.size()).value_or(-1)));
  };
  const std::string tools = model.tokens.text(kToolTemplateKey, "");
  const text::TemplateSource source{.chat = model.tokens.text(kTemplateKey, tools),
                                    .tools = tools,
                                    .bos_token = text_of("ggml.bos_token_id"),
                                    .eos_token = text_of("ggml.eos_token_id")};
  Json keys = Json::object();
  if (source.chat.empty()) {
    const auto* exchange = std::ranges::find_if(
        kExchanges, [&](const auto& known) { return tokenizer.find(known.first).has_value(); });
    if (exchange != kExchanges.end()) keys["prompt_template"] = exchange->second;
  }
  try {
    llm::ChatFormat format = make_chat_format(source, tokenizer, keys);
    // llama.cpp adds the BOS itself, so publishers take it out of their templates.
    const auto mentions = [&](std::string_view word) {
      return !word.empty() && source.chat.find(word) != std::string::npos;
    };
    format.writes_prefix = mentions("bos_token") || mentions(source.bos_token);
    return format;
  } catch (const Error& error) {
    throw error.within(model.file.path().string());
  }
}

}  // namespace minnow::load
