#include "diffusion/illustrated_text.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "compile/rewriter.h"
#include "diffusion/text_encoder.h"

namespace minnow::diffusion {
namespace {

constexpr std::string_view kSlotToken = "<|image_pad|>";
// The axes take turns among this many of a head's pairs, and time has the rest.
constexpr int kInterleavedPairs = 60;
constexpr int kSumsPerLayer = 2;  // Into the residual stream: attention's, and the MLP's.

// The graph gains the inputs `is text` [rows, 1] and `planes` of [rows, width], which are zero on
// the text's rows. The residual stream starts at the lookup of the tokens, and goes from sum to
// sum.
Graph with_picture_inputs(const Graph& encoder, int64_t planes, int64_t width) {
  const ValueId ids = encoder.inputs[0].value;
  const Dim rows = encoder.values[ids].elements();
  const std::vector<bool> from_ids = encoder.dependents(std::array{ids});
  ValueId stream = kNoValue;
  int64_t sums = 0;
  std::vector<std::string> no_notes;
  Graph graph = Rewriter::apply(encoder, no_notes, [&](Rewriter& pass, const Node& node) {
    if (node.outputs.empty() || encoder.values[node.outputs[0]].elements() != rows * width) return;
    const bool starts =
        stream == kNoValue && node.as<op::Gather>() != nullptr && from_ids[node.inputs[1]];
    const bool continues =
        node.as<op::Binary>() != nullptr && node.as<op::Binary>()->fn == BinaryFn::kAdd &&
        (pass.same_elements(node.inputs[0], stream) || pass.same_elements(node.inputs[1], stream));
    if (!starts && !continues) return;
    stream = node.outputs[0];
    if (continues) ++sums;
    const int64_t plane = sums / kSumsPerLayer;
    if (sums % kSumsPerLayer != 0 || plane >= planes) return;
    GraphBuilder& b = pass.builder();
    ValueId x =
        pass.repeat(node, {pass.translated(node.inputs[0]), pass.translated(node.inputs[1])},
                    pass.shape(stream));
    x = b.reshape(x, {rows, width});
    if (starts) x = b.mul(x, b.input("is text", DType::kF32, {rows, 1}));
    pass.replace(stream,
                 b.add(x, b.input(fmt::format("plane {}", plane), DType::kF32, {rows, width})));
  });
  if (stream == kNoValue ||
      encoder.underlying(stream) != encoder.underlying(encoder.outputs[0].value) ||
      sums % kSumsPerLayer != 0 || sums / kSumsPerLayer + 1 < planes) {
    throw Error(ErrorCode::kUnsupported,
                "the text encoder's graph has no place for a vision tower's rows; use the encoder "
                "that `minnow convert` writes with the tower");
  }
  return graph;
}

// The encoder's rows, with each picture's slot token repeated.
struct Layout {
  std::vector<text::TokenId> ids;
  std::vector<float> is_text;
  std::vector<int64_t> first_slots;  // For each picture.
  RotationTable rotation;

  void add(text::TokenId id, bool text, const std::array<int64_t, 3>& position) {
    ids.push_back(id);
    is_text.push_back(text ? 1 : 0);
    constexpr int kHalf = kEncoderHeadSize / 2;
    RotationTable by_axis;
    for (const int64_t place : position) by_axis.append(place, kEncoderRopeBase, kHalf);
    // Both halves of a head have the same angles.
    for (int column = 0; column < kEncoderHeadSize; ++column) {
      const int pair = column % kHalf;
      const int at = (pair < kInterleavedPairs ? pair % 3 : 0) * kHalf + pair;
      rotation.cos.push_back(by_axis.cos[at]);
      rotation.sin.push_back(by_axis.sin[at]);
    }
  }
};

Layout lay_out(const Bundle& bundle, const PromptTokens& tokens,
               std::span<const SeenPicture> pictures) {
  const std::vector<text::TokenId> slot = bundle.tokenizer.encode(kSlotToken);
  if (slot.size() != 1 || std::ranges::count(tokens.ids, slot[0]) != std::ssize(pictures)) {
    throw Error(ErrorCode::kBadModel, "the bundle's tokenizer has no token {}", kSlotToken);
  }
  Layout layout;
  int64_t next = 0;
  for (const text::TokenId id : tokens.ids) {
    if (id != slot[0]) {
      layout.add(id, true, {next, next, next});
      ++next;
      continue;
    }
    const vision::PictureGrid grid = pictures[layout.first_slots.size()].slots;
    layout.first_slots.push_back(std::ssize(layout.ids));
    for (int y = 0; y < grid.rows; ++y) {
      for (int x = 0; x < grid.columns; ++x) layout.add(id, false, {next, next + y, next + x});
    }
    next += std::max(grid.rows, grid.columns);
  }
  return layout;
}

std::string picture_labels(size_t count) {
  std::string labels;
  for (size_t number = 1; number <= count; ++number) {
    labels += fmt::format("{}<image{}><|vision_start|>{}<|vision_end|>", number > 1 ? " " : "",
                          number, kSlotToken);
  }
  return labels;
}

}  // namespace

IllustratedPrompt encode_with_pictures(const Bundle& bundle, const Device& device,
                                       std::string_view prompt,
                                       std::span<const SeenPicture> pictures,
                                       const CancelToken* cancel) {
  const PromptTokens tokens = tokenize_prompt(bundle, prompt, picture_labels(pictures.size()));
  const Layout layout = lay_out(bundle, tokens, pictures);
  const int64_t rows = std::ssize(layout.ids);
  const int64_t width = bundle.text_width;
  std::vector<const void*> inputs{layout.ids.data(), layout.rotation.cos.data(),
                                  layout.rotation.sin.data(), layout.is_text.data()};
  std::vector<std::vector<float>> planes(pictures[0].planes.size());
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    planes[plane].resize(rows * width);
    for (size_t i = 0; i < pictures.size(); ++i) {
      std::ranges::copy(pictures[i].planes[plane], &planes[plane][layout.first_slots[i] * width]);
    }
    inputs.push_back(planes[plane].data());
  }
  // As for a plain prompt, rounding here would reach every step.
  const auto runner = device.exact().load(
      device.compile(with_picture_inputs(import_text_encoder(bundle), std::ssize(planes), width)));
  device.run(*runner, {.symbols = std::array{rows}, .inputs = inputs, .cancel = cancel});

  IllustratedPrompt result;
  for (int64_t row = tokens.dropped; row < rows; ++row) {
    if (layout.is_text[row] != 0) {
      const std::span<const float> state = runner->floats(0).subspan(row * width, width);
      result.states.insert(result.states.end(), state.begin(), state.end());
    } else if (layout.is_text[row - 1] != 0) {
      result.references.push_back({.row = std::ssize(result.states) / width});
    }
  }
  require_finite(result.states, "the text encoder's states");
  return result;
}

}  // namespace minnow::diffusion
