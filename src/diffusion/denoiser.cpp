#include "diffusion/denoiser.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "compile/recognise.h"
#include "compile/shared_prefix.h"
#include "diffusion/positions.h"

namespace minnow::diffusion {
namespace {

constexpr int kPairs = 64;

enum class Rows : uint8_t { kText, kPicture, kBoth };

// Its symbols are the row counts of the parts that it has, the picture's first. Its inputs are the
// noise level, the cosines and sines, and then those parts' rows in the same order.
Graph import_transformer(const Bundle& bundle, Rows parts) {
  GraphBuilder b;
  const Dim pixels = parts == Rows::kText ? Dim(0) : b.symbol("pixels");
  const Dim words = parts == Rows::kPicture ? Dim(0) : b.symbol("text rows");
  const Dim rows = words + pixels;
  std::map<std::string, ValueId> inputs;
  inputs["timestep"] = b.input("level", DType::kF32, {1});
  for (const char* table : {"cos", "sin"})
    inputs[table] = b.input(table, DType::kF32, {rows, kPairs});
  const auto filled = [&](float value, const Dim& count, int64_t width) {
    return b.broadcast(b.floats(std::vector(width, value), {width}), {1, count, width});
  };
  const auto given = [&](const char* name, const Dim& count, int64_t width) {
    return count == 0 ? filled(0, 0, width) : b.input(name, DType::kF32, {1, count, width});
  };
  const int64_t channels = bundle.latent_channels;
  inputs["lat_joint"] =
      b.concat({filled(0, words, channels), given("latents", pixels, channels)}, 1);
  inputs["txt_joint"] =
      b.concat({given("text", words, bundle.text_width), filled(0, pixels, bundle.text_width)}, 1);
  inputs["target_mask"] = b.concat({filled(0, words, 1), filled(1, pixels, 1)}, 1);
  MaskRule rule{.causal = parts != Rows::kPicture};
  if (parts == Rows::kBoth) rule.causal_rows = words;
  inputs["attn_bias"] = b.mask({rule}, {1, 1, rows, rows});
  return import_network(bundle.transformer, b, inputs, "sample");
}

}  // namespace

Denoiser::Denoiser(const Bundle& bundle, Device device, SideBranches branches)
    : device_(std::move(device)),
      text_width_(bundle.text_width),
      channels_(bundle.latent_channels),
      branches_(std::move(branches)),
      joint_(device_.compile(branches_.added_to(import_transformer(bundle, Rows::kBoth)))) {
  facts_.add(joint_);
  try {
    split_off_text(bundle);
  } catch (const Error& error) {
    // A graph need not accept text without a picture, or a picture without text.
    facts_.notes.push_back(fmt::format("the text runs again in every step: {}", error.what()));
  }
}

void Denoiser::split_off_text(const Bundle& bundle) {
  std::vector<std::string> repeated_notes;
  const Graph text =
      recognise(branches_.added_to(import_transformer(bundle, Rows::kText)), repeated_notes);
  const Graph picture =
      recognise(branches_.added_to(import_transformer(bundle, Rows::kPicture)), repeated_notes);
  for (const Graph* graph : {&text, &picture}) {
    if (const Node* obstacle =
            find_prefix_obstacle(*graph, Dim::symbol(0, {1, kDefaultSymbolMax}))) {
      facts_.notes.push_back(obstacle->name +
                             ": it mixes rows, so the text runs again in every step");
      return;
    }
  }
  Graph keys = output_keys(text);
  if (keys.outputs.empty() || picture.symbols.size() != 1) return;
  Graph first_keys = keys;
  first_keys.outputs.resize(std::min<size_t>(keys.outputs.size(), 4));
  split_ = {device_.compile(std::move(keys)), device_.compile(std::move(first_keys)),
            device_.compile(input_keys(picture))};
  halves_ = {text, picture};
}

std::vector<std::vector<float>> Denoiser::run_text(const Program& program,
                                                   std::span<const float> states, float level,
                                                   const Monitor& monitor) const {
  const std::array<int64_t, 1> rows{std::ssize(states) / text_width_};
  const RotationTable table = text_rotation(rows[0]);
  const std::array<const void*, 4> inputs{&level, table.cos.data(), table.sin.data(),
                                          states.data()};
  const auto runner = device_.exact().load(program);
  device_.run(*runner, {.symbols = rows, .inputs = inputs, .cancel = monitor.cancel});
  std::vector<std::vector<float>> keys(program.graph.outputs.size());
  for (int output = 0; output < std::ssize(keys); ++output) {
    keys[output].assign(runner->floats(output).begin(), runner->floats(output).end());
  }
  return keys;
}

Conditioning Denoiser::condition(std::vector<float> states, const Monitor& monitor) const {
  Conditioning text{std::move(states)};
  if (!split_ || !device_.fuse) return text;
  text.keys = run_text(split_->text, text.states, 1, monitor);
  // Dataflow cannot show that the text ignores the noise level, but one block at another level
  // does.
  const auto other = run_text(split_->first_blocks_of_text, text.states, 0.375F, monitor);
  if (!std::equal(other.begin(), other.end(), text.keys.begin())) text.keys.clear();
  return text;
}

void Denoiser::require_reference_support() const {
  if (split_) return;
  throw Error(ErrorCode::kUnsupported,
              "reference images need a transformer whose text can run apart from its picture, and "
              "this one's cannot; `minnow show` says why");
}

Conditioning Denoiser::condition(IllustratedPrompt prompt, const Monitor& monitor) const {
  require_reference_support();
  Conditioning text{.keys = prefix_keys(halves_, device_, prompt, text_width_, monitor)};
  text.states = std::move(prompt.states);
  for (const PlacedReference& reference : prompt.references) {
    text.reference_rows += reference.grid.pixels();
    text.reference_positions += positions_taken(reference.grid);
  }
  return text;
}

int64_t Denoiser::widest_layer() const {
  int64_t widest = 0;
  for (const Node& node : joint_.graph.nodes) {
    if (const auto* linear = node.as<op::Linear>()) {
      widest = std::max(widest, linear->parts[0].weight->columns);
    }
  }
  return widest;
}

int64_t Denoiser::memory_needed(const Grid& grid, int64_t text_rows) const {
  std::vector<int64_t> symbols{grid.pixels(), text_rows};
  symbols.resize(joint_.graph.symbols.size());
  // A layer may keep a copy of its input beside the arena.
  int64_t largest_input = 0;
  for (const Node& node : joint_.graph.nodes) {
    if (node.as<op::Linear>() == nullptr) continue;
    const int64_t elements = joint_.graph.values[node.inputs.front()].elements().evaluate(symbols);
    largest_input = std::max(largest_input, elements);
  }
  int64_t bytes = joint_.arena_bytes(symbols) + largest_input * 4;
  for (size_t key = 0; split_ && key < split_->text.graph.outputs.size(); ++key) {
    const Graph& graph = split_->text.graph;
    bytes += graph.values[graph.outputs[key].value].elements().evaluate(std::array{text_rows}) * 4;
  }
  return bytes;
}

int64_t Denoiser::adapter_memory(const Grid& grid, std::span<const AppliedAdapter> adapters) const {
  if (adapters.empty()) return 0;
  // As layers of their own, updates keep the gate's two operands apart.
  if (!device_.backend->targets().front().applies_updates) {
    return 3 * widest_layer() * grid.pixels() * 4;
  }
  // A step joins up to three layers. For each it packs both matrices of every update, and holds the
  // rows between them in two forms.
  int64_t floats = 0;
  for (const AppliedAdapter& applied : adapters) {
    int64_t most = 0;
    for (const LowRankUpdate& update : applied.adapter->updates) {
      most = std::max(
          most, update.down->rows * (update.down->columns + update.up->rows + 2 * grid.pixels()));
    }
    floats += 3 * most;
  }
  return floats * 4;
}

Denoiser::Steps::Steps(const Denoiser& denoiser, const Conditioning& text, const Grid& grid)
    : denoiser_(denoiser),
      text_(text),
      text_rows_(std::ssize(text.states) / denoiser.text_width_ + text.reference_rows),
      pixels_(grid.pixels()),
      rotation_(text_rotation(text.keys.empty() ? text_rows_ : 0)) {
  append_picture_rotation(rotation_, grid,
                          text_rows_ - text.reference_rows + text.reference_positions);
}

std::vector<float> Denoiser::Steps::velocity(std::span<const float> latents, float level,
                                             const CancelToken* cancel, StepCache* cache) {
  MINNOW_ASSERT(std::ssize(latents) == pixels_ * denoiser_.channels_);
  const bool joint = text_.keys.empty();
  const Program& program = joint ? denoiser_.joint_ : denoiser_.split_->picture;
  std::vector<const void*> inputs{&level, rotation_.cos.data(), rotation_.sin.data(),
                                  latents.data()};
  if (joint) inputs.push_back(text_.states.data());
  for (const std::vector<float>& keys : text_.keys) inputs.push_back(keys.data());
  const std::array symbols{pixels_, text_rows_};
  const Pass pass{.symbols = symbols, .inputs = inputs, .cancel = cancel};
  std::vector<float> sample;
  if (cache != nullptr) {
    sample = cache->run(program, program.graph.find_input("latents"), pass);
  } else {
    if (!runner_) runner_ = denoiser_.device_.load(program);
    denoiser_.device_.run(*runner_, pass);
    sample.assign(runner_->floats(0).begin(), runner_->floats(0).end());
  }
  if (std::ssize(sample) != (pixels_ + (joint ? text_rows_ : 0)) * denoiser_.channels_) {
    throw Error(ErrorCode::kBadModel, "the transformer's output is not of the size of its input");
  }
  return {sample.end() - std::ssize(latents), sample.end()};
}

}  // namespace minnow::diffusion
