#include "load/mnn_bundle/decoder_import.h"

#include <utility>

#include "embed/encoder.h"
#include "formats/mnn/model_file.h"
#include "llm/decoder.h"
#include "load/mnn_bundle/every_row.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::load {
namespace {

constexpr int64_t kMaxPositionAxes = 8;

/// Gives each input of a bundle's graph its meaning.
class InputBinder {
 public:
  InputBinder(const Bundle& bundle, const mnn::ModelFile& file, GraphBuilder& builder)
      : bundle_(bundle), builder_(builder), rows_(builder.symbol("rows")), width_(width_of(file)) {}

  [[nodiscard]] const Dim& rows() const { return rows_; }

  ValueId bind(const mnn::InputInfo& input) const {
    const auto floats = [&](Shape shape) {
      return builder_.input(input.name, DType::kF32, std::move(shape));
    };
    if (input.name == kMnnEmbeddings) return floats({rows_, 1, width_});
    if (input.name == kMnnPositions) return positions(input);
    if (input.name == kMnnMask) return mask(input);
    if (input.name == kMnnFirstKept) return builder_.ints({0}, {1});
    if (input.name == kMnnDeepstack) return floats({declared(input, 0, 3), rows_, width_});
    if (input.name == kMnnLayerEmbeddings) {
      return floats({1, rows_, declared(input, 2, bundle_.integer("ple_embed_dim").value_or(1))});
    }
    throw Error(ErrorCode::kUnsupported,
                "the graph needs an input '{}', which Minnow cannot give{}", input.name,
                input.name == "past_key_values" ? "; export it again with fused attention" : "");
  }

 private:
  // A declared extent, unless it varies: then it is stored as -1 or 1.
  static int64_t declared(const mnn::InputInfo& input, size_t axis, int64_t fallback) {
    return axis + 1 <= input.dims.size() && input.dims[axis] > 1 ? input.dims[axis] : fallback;
  }

  [[nodiscard]] int64_t width_of(const mnn::ModelFile& file) const {
    if (file.has_output(kMnnSentenceEmbeddings)) {
      throw embed::other_task_error(bundle_.folder().string(), embed::Task::kEmbed);
    }
    const mnn::InputInfo* input = file.find_input(kMnnEmbeddings);
    if (input == nullptr || input->type != DType::kF32 || !file.has_output(llm::kLogitsOutput)) {
      throw Error(ErrorCode::kUnsupported,
                  "{}: not a chat model's graph, which takes embeddings as '{}' and gives '{}'",
                  file.path().string(), kMnnEmbeddings, llm::kLogitsOutput);
    }
    const std::optional<int64_t> stated = bundle_.integer("hidden_size");
    const int64_t width = declared(*input, 2, stated.value_or(4096));
    if (stated && *stated != width) {
      throw Error(ErrorCode::kBadModel, "{}: hidden_size is {}, but {} takes embeddings of {}",
                  bundle_.source_of("hidden_size"), *stated, file.path().filename().string(),
                  width);
    }
    return width;
  }

  [[nodiscard]] ValueId positions(const mnn::InputInfo& input) const {
    int64_t axes = 1;
    if (bundle_.flag("is_mrope").value_or(false)) axes = bundle_.integer("mrope_axes").value_or(3);
    if (input.dims.size() == 2) axes = declared(input, 0, axes);
    if (axes > kMaxPositionAxes || input.dims.size() > 2) {
      throw Error(ErrorCode::kUnsupported, "'{}' has a shape that Minnow cannot fill", input.name);
    }
    const bool flat = input.dims.size() == 1 && axes == 1;
    return builder_.input(input.name, DType::kI32, flat ? Shape{rows_} : Shape{axes, rows_});
  }

  [[nodiscard]] ValueId mask(const mnn::InputInfo& input) const {
    const std::string kind = bundle_.text("attention_mask").value_or("float");
    if (input.type != DType::kF32 || kind.starts_with("glm")) {
      throw Error(ErrorCode::kUnsupported, "only an additive causal attention mask is supported");
    }
    const MaskRule causal{.causal = true};
    if (bundle_.text("attention_type") != "mix")
      return builder_.mask({causal}, {1, 1, rows_, rows_});
    const int64_t window = bundle_.integer("sliding_window").value_or(0);
    if (window < 1) {
      throw Error(ErrorCode::kBadModel, "{}: attention_type is mix, but there is no sliding_window",
                  bundle_.source_of("attention_type"));
    }
    return builder_.mask({causal, {.causal = true, .window = window}}, {2, 1, 1, rows_, rows_});
  }

  const Bundle& bundle_;
  GraphBuilder& builder_;
  Dim rows_;
  int64_t width_;
};

// It comes last, so that the importer's messages use the file's own names.
Graph with_roles(Graph decoder) {
  for (const auto& [stored, role] : {std::pair(kMnnEmbeddings, llm::kEmbeddingsInput),
                                     {kMnnPositions, llm::kPositionsInput},
                                     {kMnnDeepstack, llm::kDeepstackInput},
                                     {kMnnLayerEmbeddings, llm::kLayerEmbeddingsInput}}) {
    if (const int input = decoder.find_input(stored); input >= 0) decoder.inputs[input].name = role;
  }
  return decoder;
}

}  // namespace

Graph import_decoder(const Bundle& bundle, const mnn::ModelFile& file) {
  GraphBuilder builder;
  const InputBinder binder(bundle, file, builder);
  std::vector<std::string> wanted = {llm::kLogitsOutput};
  if (file.has_output(llm::kHiddenOutput)) wanted.emplace_back(llm::kHiddenOutput);
  const std::vector<ValueId> values = file.import_into(
      builder, [&](const mnn::InputInfo& input) { return binder.bind(input); }, wanted,
      {.attention_scale = static_cast<float>(bundle.number("attn_scale").value_or(0))});
  for (size_t i = 0; i < wanted.size(); ++i) builder.output(wanted[i], values[i]);
  try {
    return with_roles(with_every_row(builder.finish(), binder.rows()));
  } catch (const Error& error) {
    throw error.within(file.path().string());
  }
}

}  // namespace minnow::load
