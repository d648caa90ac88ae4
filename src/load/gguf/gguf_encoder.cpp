#include "load/gguf/gguf_encoder.h"

#include <utility>
#include <vector>

#include "base/json.h"
#include "llm/decoder.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/encoder/loaders.h"
#include "load/encoder/yes_no.h"
#include "load/gguf/architectures.h"
#include "load/gguf/gguf_tensors.h"
#include "load/gguf/gguf_tokenizer.h"

namespace minnow::load {
namespace {

Graph unit_length_head(const GgufModel& model, int64_t width) {
  GraphBuilder head;
  const ValueId pooled = head.input("pooled", DType::kF32, {1, width});
  return finish_head(head, pooled,
                     {.config = model.network, .task = embed::Task::kEmbed, .stages = {Stage{}}});
}

embed::Frame frame_between(std::span<const text::TokenId> opening,
                           std::optional<text::TokenId> closing) {
  embed::Frame frame{{.ids = {opening.begin(), opening.end()}},
                     {.kind = embed::FramePiece::Kind::kFirstText}};
  if (closing) frame.push_back({.ids = {*closing}});
  return frame;
}

// In the words of a config.json.
Config bert_config(const GgufModel& model) {
  const Config& network = model.network;
  const gguf::Tensor* types = model.file.find("token_types.weight");
  return Config::of(std::make_shared<const Json>(Json{
                        {"model_type", "bert"},
                        {"hidden_size", network.size("embedding_length")},
                        {"intermediate_size", network.size("feed_forward_length")},
                        {"num_hidden_layers", network.size("block_count")},
                        {"num_attention_heads", network.size("attention.head_count")},
                        {"max_position_embeddings", network.size("context_length")},
                        {"layer_norm_eps", network.positive("attention.layer_norm_epsilon", 1e-12)},
                        {"type_vocab_size", types != nullptr ? types->rows() : 1}}),
                    model.file.path().string());
}

embed::EncoderParts read_gguf_bert(const GgufModel& model, embed::Task task) {
  if (task == embed::Task::kRerank) {
    throw Error(ErrorCode::kUnsupported,
                "{}: Minnow does not read a BERT reranker from GGUF; use its checkpoint",
                model.file.path().string());
  }
  const Config config = bert_config(model);
  const DecoderSpec spec{.width = config.size("hidden_size")};
  const GgufTensors tensors(model.file, spec);
  const int64_t positions = config.size("max_position_embeddings");
  embed::EncoderParts parts{.model_type = "bert",
                            .tokenizer = read_gguf_tokenizer(model),
                            .form = {.max_tokens = positions},
                            .positions = positions,
                            .embeddings = tensors.embeddings(),
                            .body = build_bert(config, tensors),
                            .pooling = model.pooling(),
                            .head = unit_length_head(model, spec.width)};
  tensors.refuse_unused();
  const auto marker = [&](const char* key, std::string_view usual) {
    auto id = stated_token(model, key, parts.tokenizer.size());
    if (!id) id = parts.tokenizer.find(usual);
    if (!id) throw model.tokens.fault(key, "is missing");
    return *id;
  };
  // The misspelling is llama.cpp's.
  parts.form.frame = frame_between(std::vector{marker("ggml.bos_token_id", "[CLS]")},
                                   marker("ggml.seperator_token_id", "[SEP]"));
  return parts;
}

// The converter keeps the rows of "yes" and "no", and may drop the matrix that they came from.
Graph yes_no_head(const GgufModel& model, int64_t width) {
  std::vector<float> rows = read_gguf_floats(model.file, "cls.output.weight", {2, width});
  for (int64_t i = 0; i < width; ++i) rows[i] -= rows[width + i];
  rows.resize(width);
  GraphBuilder head;
  const ValueId gap = head.linear(head.input("pooled", DType::kF32, {1, width}),
                                  {std::make_shared<const Matrix>(Matrix::from_floats(
                                      "cls.output", 1, width, std::move(rows)))});
  head.output("result", head.unary(UnaryFn::kSigmoid, gap));
  return head.finish();
}

}  // namespace

embed::EncoderParts read_gguf_encoder(const GgufModel& model, embed::Task task) {
  if (model.architecture == "bert") return read_gguf_bert(model, task);
  const GgufDecoder decoder = describe_decoder(model);
  const GgufTensors tensors(model.file, decoder.spec);
  const int64_t positions = decoder.trained_length.value_or(kUsualRotaryLength);
  embed::EncoderParts parts{.model_type = std::string(decoder.model_type),
                            .tokenizer = read_gguf_tokenizer(model),
                            .form = {.max_tokens = positions},
                            .positions = positions,
                            .embeddings = tensors.embeddings()};
  Graph graph = build_decoder(decoder.spec, tensors, Host::kMinnow);
  tensors.refuse_unused();
  if (task == embed::Task::kRerank) {
    if (model.architecture != "qwen3" || !knows_yes_no_prompt(parts.tokenizer)) {
      throw Error(ErrorCode::kUnsupported, "{}: of GGUF's rerankers, Minnow reads only Qwen3's",
                  model.file.path().string());
    }
    judge_by_yes_or_no(parts, std::move(graph), UnaryFn::kSigmoid);
    if (model.encoder_task()) parts.head = yes_no_head(model, decoder.spec.width);
    return parts;
  }
  const ValueId states = graph.outputs[graph.find_output(llm::kHiddenOutput)].value;
  graph.outputs = {{embed::kStatesOutput, states}};
  graph.prune();
  parts.body = std::move(graph);
  parts.pooling = model.pooling();
  parts.head = unit_length_head(model, decoder.spec.width);
  parts.form.frame =
      frame_between(parts.tokenizer.prefix_ids(),
                    model.tokens.flag("ggml.add_eos_token", false)
                        ? stated_token(model, "ggml.eos_token_id", parts.tokenizer.size())
                        : std::nullopt);
  return parts;
}

}  // namespace minnow::load
