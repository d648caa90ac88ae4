#include "diffusion/text_encoder.h"

#include <array>

#include "base/error.h"

namespace minnow::diffusion {
namespace {

constexpr std::string_view kSystemTurn =
    "<|im_start|>system\nComprehend and analyze the provided prompt.<|im_end|>\n";

}  // namespace

Graph import_text_encoder(const Bundle& bundle) {
  GraphBuilder b;
  const Dim rows = b.symbol("tokens");
  Graph graph = import_network(bundle.text_encoder, b,
                               {{"input_ids", b.input("ids", DType::kI32, {1, rows})},
                                {"cos", b.input("cos", DType::kF32, {rows, kEncoderHeadSize})},
                                {"sin", b.input("sin", DType::kF32, {rows, kEncoderHeadSize})},
                                {"attn_bias", b.mask({{.causal = true}}, {1, 1, rows, rows})}},
                               "hidden");
  const Value& hidden = graph.values[graph.outputs[0].value];
  if (hidden.elements() != rows * bundle.text_width) {
    throw Error(ErrorCode::kBadModel,
                "{}: its states have the shape {}, but {} takes a width of {}",
                bundle.text_encoder.path().string(), to_string(hidden.shape),
                bundle.transformer.path().filename().string(), bundle.text_width);
  }
  return graph;
}

PromptTokens tokenize_prompt(const Bundle& bundle, std::string_view prompt, std::string_view lead) {
  text::MarkedText filled{fmt::format("{}<|im_start|>user\n{}", kSystemTurn, lead)};
  filled.literal.push_back({filled.text.size(), filled.text.size() + prompt.size()});
  filled.text += fmt::format("{}<|im_end|>\n<|im_start|>assistant\n", prompt);
  PromptTokens tokens{bundle.tokenizer.encode(filled),
                      std::ssize(bundle.tokenizer.encode(kSystemTurn))};
  if (tokens.rows() > kMaxPromptTokens) {
    throw Error(ErrorCode::kContextFull, "the prompt is too long: {} tokens, and the limit is {}",
                tokens.rows(), kMaxPromptTokens);
  }
  return tokens;
}

TextEncoder::TextEncoder(const Bundle& bundle, Device device)
    : device_(std::move(device)),
      width_(bundle.text_width),
      program_(device_.compile(import_text_encoder(bundle))) {}

NetworkFacts TextEncoder::facts() const {
  NetworkFacts facts;
  facts.add(program_);
  return facts;
}

std::vector<float> TextEncoder::encode(const PromptTokens& prompt, const Monitor& monitor) const {
  const std::array<int64_t, 1> rows{std::ssize(prompt.ids)};
  RotationTable table;
  // Both halves of a head have the same angles.
  for (int64_t half = 0; half < 2 * rows[0]; ++half)
    table.append(half / 2, kEncoderRopeBase, kEncoderHeadSize / 2);
  const std::array<const void*, 3> inputs{prompt.ids.data(), table.cos.data(), table.sin.data()};
  const auto runner = device_.exact().load(program_);
  device_.run(*runner, {.symbols = rows, .inputs = inputs, .cancel = monitor.cancel});
  const std::span<const float> states = runner->floats(0).subspan(prompt.dropped * width_);
  require_finite(states, "the text encoder's states");
  return {states.begin(), states.end()};
}

}  // namespace minnow::diffusion
