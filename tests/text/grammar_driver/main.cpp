// Lets the Python tests check grammars and the tool-call parser: `grammar_driver TOKENIZER` reads
// one JSON request and prints one JSON result.
//
//   schema, tools, template, must_call, only_tool   What replies may be.
//   texts        Gives `accepted`: whether the masks let each through.
//   likes        For each [text, tokens], gives in `chosen` the token that follows the text if the
//                model likes those tokens best, in that order.
//   walks        Gives that many random `replies`. `hints` are texts to favour, so that they end.
//   audit        Checks each mask of the walks against a reading of every token.
//   cache_bytes  For the grammar's cache.
//   outputs      With any replies, gives `parsed`, having checked every way to cut each in two.

#include <algorithm>
#include <cmath>
#include <random>

#include "base/json.h"
#include "text/chat_template.h"
#include "text/grammar/matcher.h"
#include "text/grammar/reply_grammar.h"
#include "text/output/tool_call_parser.h"

namespace minnow::text::grammar {
namespace {

constexpr int kMaxWalkSteps = 2000;

class Walker {
 public:
  Walker(const Tokenizer& tokenizer, const Grammar& grammar, const Json& request)
      : tokenizer_(tokenizer),
        shared_(std::make_shared<TokenGrammar>(
            grammar, std::make_shared<TokenIndex>(tokenizer),
            request.value("cache_bytes", TokenGrammar::kDefaultCacheBytes))),
        automaton_(std::make_shared<Grammar>(grammar)),
        hints_(request.value("hints", std::vector<std::string>())),
        audits_(request.value("audit", false)) {}

  bool accepts(const std::string& text) {
    Matcher matcher(shared_);
    std::vector<TokenId> tokens = tokenizer_.encode(text);
    tokens.push_back(tokenizer_.stop_ids()[0]);
    return std::ranges::all_of(tokens, [&](TokenId token) {
      const bool allowed = !std::isinf(logits(matcher, {token})[token]);
      matcher.advance(token);
      return allowed;
    });
  }

  std::string_view choice_after(const std::string& text, const std::vector<std::string>& likes) {
    Matcher matcher(shared_);
    MINNOW_ASSERT(matcher.skip(text));
    std::vector<TokenId> tokens(likes.size());
    std::ranges::transform(likes, tokens.begin(),
                           [&](const std::string& one) { return tokenizer_.find(one).value(); });
    const std::vector<float> masked = logits(matcher, tokens);
    return tokenizer_.bytes(
        static_cast<TokenId>(std::ranges::max_element(masked) - masked.begin()));
  }

  /// Null if it goes on for too long.
  Json walk() {
    Matcher matcher(shared_);
    StateId state = Automaton::kStart;
    std::string text;
    for (int step = 0; step < kMaxWalkSteps; ++step) {
      for (const TokenId token : choose(matcher, logits(matcher, {blank_}), state)) {
        if (token == tokenizer_.stop_ids()[0]) return text;
        matcher.advance(token);
        state = automaton_.step(state, tokenizer_.bytes(token));
        text += tokenizer_.bytes(token);
      }
    }
    return nullptr;
  }

 private:
  std::vector<float> logits(Matcher& matcher, const std::vector<TokenId>& likes) const {
    std::vector<float> values(tokenizer_.size() + 70);  // Models pad their vocabularies.
    for (size_t i = 0; i < likes.size(); ++i)
      values[likes[i]] = static_cast<float>(likes.size() - i);
    matcher.mask(values);
    return values;
  }

  /// Whether a longer token that is allowed begins as `id` does, and nothing else may follow `id`.
  bool is_needless_piece(TokenId id, const std::vector<float>& logits, StateId state) {
    const std::string_view piece = tokenizer_.bytes(id);
    const StateId after = automaton_.step(state, piece);
    int ways = 0;
    for (int byte = 0; byte < 256; ++byte) {
      ways += automaton_.step(after, static_cast<uint8_t>(byte)) != Automaton::kDead ? 1 : 0;
    }
    for (TokenId other = 0; ways == 1 && other < tokenizer_.size(); ++other) {
      if (!std::isinf(logits[other]) && tokenizer_.bytes(other).starts_with(piece)) return true;
    }
    return false;
  }

  void audit(const std::vector<float>& logits, StateId state) {
    for (TokenId id = 0; id < std::ssize(logits); ++id) {
      const bool readable = !tokenizer_.is_control(id) && !tokenizer_.bytes(id).empty() &&
                            !automaton_.is_over(state) &&
                            automaton_.step(state, tokenizer_.bytes(id)) != Automaton::kDead;
      const bool stops = id == tokenizer_.stop_ids()[0] && automaton_.accepts(state);
      MINNOW_ASSERT(std::isinf(logits[id]) != (readable || stops) ||
                    (readable && is_needless_piece(id, logits, state)));
    }
  }

  std::vector<TokenId> choose(Matcher matcher, const std::vector<float>& logits, StateId state) {
    if (audits_) audit(logits, state);
    if (automaton_.accepts(state) && random_() % 4 == 0) return {tokenizer_.stop_ids()[0]};
    if (!hints_.empty() && random_() % 2 == 0) {
      const std::string& hint = hints_[random_() % hints_.size()];
      if (matcher.skip(hint)) return tokenizer_.encode(hint);
    }
    std::vector<TokenId> allowed;
    const float* logit = logits.data();
    for (TokenId id = 0, end = std::ssize(logits); id < end; ++id) {
      if (logit[id] >= 0) allowed.push_back(id);
    }
    MINNOW_ASSERT(!allowed.empty());
    return {allowed[random_() % allowed.size()]};
  }

  Tokenizer tokenizer_;
  std::shared_ptr<TokenGrammar> shared_;
  Automaton automaton_;
  std::vector<std::string> hints_;
  bool audits_;
  TokenId blank_ = tokenizer_.find(" ").value();  // Walks like it, or they would get no padding.
  std::mt19937 random_{1};
};

Json parse_pieces(const std::shared_ptr<const Toolbox>& toolbox, std::string_view first,
                  std::string_view second, bool cut_short) {
  ToolCallParser parser(toolbox);
  std::string content;
  Json calls = Json::array();
  for (const ParsedText& part :
       {parser.push(first), parser.push(second), parser.finish(cut_short)}) {
    content += part.content;
    for (const ToolCall& call : part.calls)
      calls.push_back(Json::array({call.name, call.arguments}));
  }
  return Json::array({content, calls});
}

Json respond(const Tokenizer& tokenizer, const Json& request) {
  Json result;
  std::shared_ptr<Toolbox> toolbox;
  if (request.contains("tools")) {
    const std::string source = request["template"];
    toolbox = std::make_shared<Toolbox>(Toolbox{
        ChatTemplate::from_jinja(source, "", "").reply_form().calls, read_tools(request["tools"])});
    result["form"] = toolbox->form - call_forms().data();
  }
  const bool cut_short = request.value("cut_short", false);
  for (const std::string& text : request.value("outputs", std::vector<std::string>())) {
    result["parsed"].push_back(parse_pieces(toolbox, text, "", cut_short));
    for (size_t cut = 0; cut < text.size(); ++cut) {
      MINNOW_ASSERT(parse_pieces(toolbox, text.substr(0, cut), text.substr(cut), cut_short) ==
                    result["parsed"].back());
    }
  }
  if (request.contains("outputs")) return result;
  Walker walker(tokenizer,
                reply_grammar({.schema = request.contains("schema") ? &request["schema"] : nullptr,
                               .toolbox = toolbox.get(),
                               .must_call = request.value("must_call", false),
                               .only_tool = request.value("only_tool", "")}),
                request);
  for (const std::string& text : request.value("texts", std::vector<std::string>())) {
    result["accepted"].push_back(walker.accepts(text));
  }
  for (const Json& entry : request.value("likes", Json::array())) {
    result["chosen"].push_back(walker.choice_after(entry[0], entry[1]));
  }
  for (int left = request.value("walks", 0); left > 0; --left) {
    const Json reply = walker.walk();
    if (reply.is_null()) continue;
    result["replies"].push_back(reply);
    result["parsed"].push_back(parse_pieces(toolbox, reply.get<std::string>(), "", false));
  }
  return result;
}

}  // namespace
}  // namespace minnow::text::grammar

int main(int /*argc*/, char** argv) {
  using namespace minnow;
  try {
    // Json::dump throws on text that is not UTF-8.
    const Json request = read_json_file("/dev/stdin");
    fmt::print("{}", text::grammar::respond(text::Tokenizer::load(argv[1]), request).dump());
  } catch (const Error& error) {
    fmt::print("{}", dump_json({{"error", error.what()}}));
    return error.code() == ErrorCode::kInvalidArgument ? 0 : 1;
  }
  return 0;
}
