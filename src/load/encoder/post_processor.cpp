#include "load/encoder/post_processor.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/json.h"
#include "text/tokenizer/readers.h"

namespace minnow::load {
namespace {

using embed::Frame;
using PieceKind = embed::FramePiece::Kind;

Frame template_frame(const Json& processor, bool pair) {
  Frame frame;
  for (const Json& entry : processor.at(pair ? "pair" : "single")) {
    const bool is_text = entry.contains("Sequence");
    const Json& piece = entry.at(is_text ? "Sequence" : "SpecialToken");
    const auto name = piece.at("id").get<std::string>();
    embed::FramePiece& added = frame.emplace_back();
    added.type = piece.at("type_id").get<int32_t>();
    if (is_text) {
      added.kind = name == "A" ? PieceKind::kFirstText : PieceKind::kSecondText;
    } else {
      processor.at("special_tokens").at(name).at("ids").get_to(added.ids);
    }
  }
  return frame;
}

// BERT parts a pair with one separator, and gives the second text a type of its own. RoBERTa parts
// it with two.
Frame separated_frame(const Json& processor, bool pair, bool is_bert) {
  const auto fixed = [&](const char* key, int32_t type) {
    return embed::FramePiece{.ids = {processor.at(key).at(1).get<text::TokenId>()}, .type = type};
  };
  Frame frame{fixed("cls", 0), {.kind = PieceKind::kFirstText}, fixed("sep", 0)};
  if (!pair) return frame;
  const int32_t type = is_bert ? 1 : 0;
  if (!is_bert) frame.push_back(fixed("sep", 0));
  frame.push_back({.kind = PieceKind::kSecondText, .type = type});
  frame.push_back(fixed("sep", type));
  return frame;
}

Frame frame_of(const Json& processor, bool pair) {
  const bool is_list = processor.is_object() && processor.at("type") == "Sequence";
  const Json steps = is_list ? processor.at("processors") : Json::array({processor});
  for (const Json& step : steps) {
    const auto type = step.is_null() ? "ByteLevel" : step.at("type").get<std::string>();
    if (type == "TemplateProcessing") return template_frame(step, pair);
    if (type == "BertProcessing") return separated_frame(step, pair, true);
    if (type == "RobertaProcessing") return separated_frame(step, pair, false);
    if (type != "ByteLevel") {
      throw Error(ErrorCode::kUnsupported, "the post_processor {:.100} is unsupported", type);
    }
  }
  Frame bare{{.kind = PieceKind::kFirstText}};
  if (pair) bare.push_back({.kind = PieceKind::kSecondText, .type = 1});
  return bare;
}

void check_frame(const Frame& frame, bool pair, int64_t vocabulary) {
  const auto places = [&](PieceKind kind) {
    return std::ranges::count(frame, kind, &embed::FramePiece::kind);
  };
  const auto is_sound = [&](const embed::FramePiece& piece) {
    return piece.type >= 0 && std::ranges::all_of(piece.ids, [&](text::TokenId id) {
             return id >= 0 && id < vocabulary;
           });
  };
  if (places(PieceKind::kFirstText) != 1 || places(PieceKind::kSecondText) != (pair ? 1 : 0) ||
      !std::ranges::all_of(frame, is_sound)) {
    throw Error(ErrorCode::kBadModel,
                "the post_processor must place each text once, among tokens that the model has");
  }
}

}  // namespace

Frame read_frame(const std::filesystem::path& tokenizer_json, embed::Task task,
                 int64_t vocabulary) {
  const bool pair = task == embed::Task::kRerank;
  // The vocabulary is nearly all of the file, and is not kept.
  const auto is_wanted = [](int depth, Json::parse_event_t event, const Json& parsed) {
    return depth != 1 || event != Json::parse_event_t::key || parsed == "post_processor";
  };
  const std::string contents = read_text_file(tokenizer_json, text::kMaxTokenizerBytes);
  try {
    Frame frame = frame_of(Json::parse(contents, is_wanted).value("post_processor", Json()), pair);
    check_frame(frame, pair, vocabulary);
    return frame;
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::kBadModel, "{}: the post_processor is malformed: {}",
                tokenizer_json.string(), error.what());
  } catch (const Error& error) {
    throw error.within(tokenizer_json.string());
  }
}

}  // namespace minnow::load
