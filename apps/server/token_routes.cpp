// /tokenize and /detokenize, as llama-server defines them.

#include "base/utf8.h"
#include "server/call.h"
#include "server/text_request.h"

namespace minnow::server {
namespace {

constexpr size_t kMaxTokenizedBytes = 4 << 20;
constexpr size_t kMaxBytesWithPieces = 256 << 10;  // Each piece takes an object.

/// The body is of no use afterwards.
text::Tokenizer tokenizer_for(Call& call, const Field& body) {
  const std::string name = body["model"].text_or("");
  call.check_unread();
  call.release_body();
  engine::Engine& pool = call.service.models;
  engine::PooledModel* model = pool.named(name);
  if (model == nullptr) model = pool.find(name, engine::ModelKind::kChat);
  if (model == nullptr && pool.models().size() == 1 && name.empty()) model = pool.models().front();
  if (model == nullptr || model->kind == engine::ModelKind::kImage) {
    model = &call.service.find_model(name, engine::ModelKind::kChat);
  }
  call.summary = model->id;
  return model->kind == engine::ModelKind::kChat ? call.acquire(*model)->model().tokenizer()
                                                 : pool.acquire_encoder(*model)->parts().tokenizer;
}

/// Part of a character cannot be a string, so it is a list of bytes.
Json piece_json(std::string_view bytes) {
  if (is_valid_utf8(bytes)) return bytes;
  return std::vector<uint8_t>(bytes.begin(), bytes.end());
}

}  // namespace

void tokenize(Call& call, const Field& body) {
  const Field content = body["content"];
  text::MarkedText marked{content.text()};
  const bool with_pieces = body["with_pieces"].flag().value_or(false);
  const size_t limit = with_pieces ? kMaxBytesWithPieces : kMaxTokenizedBytes;
  if (marked.text.size() > limit) content.refuse(fmt::format("is over {} bytes", limit));
  if (!body["parse_special"].flag().value_or(true) && !marked.text.empty()) {
    marked.literal.push_back({0, marked.text.size()});
  }
  const bool adds_special = body["add_special"].flag().value_or(false);
  const text::Tokenizer tokenizer = tokenizer_for(call, body);
  std::vector<text::TokenId> ids = tokenizer.encode(marked);
  if (adds_special) {
    ids.insert(ids.begin(), tokenizer.prefix_ids().begin(), tokenizer.prefix_ids().end());
  }
  Json tokens = Json::array();
  for (const text::TokenId id : ids) {
    tokens.push_back(with_pieces ? Json{{"id", id}, {"piece", piece_json(tokenizer.bytes(id))}}
                                 : Json(id));
  }
  call.respond({{"tokens", std::move(tokens)}});
}

void detokenize(Call& call, const Field& body) {
  const std::vector<text::TokenId> ids = read_ids(body["tokens"].required().items());
  const text::Tokenizer tokenizer = tokenizer_for(call, body);
  std::string bytes;
  for (const text::TokenId id : ids) {
    if (id >= tokenizer.size()) {
      throw Refusal(
          400, fmt::format("tokens has {}, but the vocabulary has only {}", id, tokenizer.size()),
          nullptr, "tokens");
    }
    bytes += tokenizer.bytes(id);
  }
  if (tokenizer.adds_leading_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
  call.respond({{"content", repair_utf8(bytes)}});
}

}  // namespace minnow::server
