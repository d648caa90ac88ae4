#include "load/mnn_bundle/head_import.h"

#include <algorithm>
#include <exception>

#include "base/ascii.h"
#include "formats/mnn/model_file.h"

namespace minnow::load {
namespace {

bool mentions(std::string_view name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

/// Positive if the name suggests embeddings, and negative if it suggests hidden states.
int leaning_of(const mnn::InputInfo& input) {
  const bool embeddings = mentions(input.name, "emb") || mentions(input.name, "input_ids");
  return (embeddings ? 1 : 0) - (mentions(input.name, "hid") ? 1 : 0);
}

/// What a file's declarations leave open, since an axis that varies may be stored as 1.
struct HeadLayout {
  bool batch_first = false;  // [1, rows, width] rather than [rows, 1, width].
  int64_t position_axes = 1;
};

class HeadImporter {
 public:
  HeadImporter(const std::filesystem::path& path, const llm::Architecture& trunk, int64_t tokens)
      : file_(path), uses_(file_.input_uses()), width_(trunk.width), tokens_(tokens) {
    find_streams();
  }

  /// Tries each output in each layout. The first fault is the one reported, as the most telling.
  [[nodiscard]] llm::HeadGraph import() const {
    std::vector<std::string> outputs = file_.outputs();
    std::ranges::partition(outputs,
                           [](const std::string& name) { return mentions(name, "logit"); });
    std::exception_ptr first_fault;
    for (const std::string& output : outputs) {
      for (const HeadLayout& layout : {HeadLayout{false, 1}, {false, 3}, {true, 1}, {true, 3}}) {
        try {
          return import(output, layout);
        } catch (const Error&) {
          if (!first_fault) first_fault = std::current_exception();
        }
      }
    }
    if (first_fault) std::rethrow_exception(first_fault);
    throw fault("it has no output");
  }

 private:
  [[nodiscard]] Error fault(std::string_view what) const {
    return {ErrorCode::kBadModel, "{}: {}", file_.path().string(), what};
  }

  void find_streams() {
    std::vector<const mnn::InputInfo*> floats;
    std::vector<const mnn::InputInfo*> joined(2);
    for (size_t i = 0; i < uses_.size(); ++i) {
      const mnn::InputInfo& input = file_.inputs()[i];
      if (uses_[i].joined_operand >= 0) joined[uses_[i].joined_operand] = &input;
      if (input.type == DType::kF32 && !uses_[i].attention_mask) floats.push_back(&input);
    }
    const std::vector<const mnn::InputInfo*>& pair = joined[0] != nullptr ? joined : floats;
    if (pair.size() != 2) throw fault("it does not join an embedding with a hidden state");
    const int by_names = leaning_of(*pair[0]) - leaning_of(*pair[1]);
    embeddings_ = pair[by_names < 0 ? 1 : 0];
    hidden_ = pair[by_names < 0 ? 0 : 1];
    wiring_is_clear_ = by_names > 0;
    for (const mnn::InputInfo* input : pair) {
      if (input->dims.empty() || input->dims.back() <= 1 || input->dims.back() == width_) continue;
      throw fault(fmt::format("its input '{}' is {} wide, but the model is {} wide", input->name,
                              input->dims.back(), width_));
    }
  }

  [[nodiscard]] Shape stream_shape(const mnn::InputInfo& input, const Dim& rows,
                                   const HeadLayout& layout) const {
    if (input.dims.size() == 2) return {rows, width_};
    const bool declared = input.dims.size() == 3 && (input.dims[0] < 0) != (input.dims[1] < 0);
    const bool batch_first = declared ? input.dims[1] < 0 : layout.batch_first;
    return batch_first ? Shape{1, rows, width_} : Shape{rows, 1, width_};
  }

  ValueId bind(const mnn::InputInfo& input, const HeadLayout& layout, GraphBuilder& builder,
               llm::HeadGraph& head) const {
    if (input.name == embeddings_->name || input.name == hidden_->name) {
      return builder.input(input.name == hidden_->name ? llm::kHeadHidden : llm::kHeadEmbeddings,
                           DType::kF32, stream_shape(input, head.rows, layout));
    }
    const mnn::InputUse& use = uses_[file_.find_input(input.name) - file_.inputs().data()];
    if (use.slice_start && !use.rotation) {
      return builder.ints({0}, input.dims.empty() ? Shape{} : Shape{1});
    }
    if (use.attention_mask && !use.rotation) {
      return builder.mask({{.causal = true}}, {1, 1, head.rows, head.rows});
    }
    if (head.position_axes > 0 || (!use.rotation && input.type != DType::kI32)) {
      throw Error(ErrorCode::kUnsupported, "Minnow cannot tell what its input '{}' is for",
                  input.name);
    }
    Shape shape(std::clamp<size_t>(input.dims.size(), 1, 3), 1);
    head.position_axes = 1;
    if (shape.size() > 1) head.position_axes = input.dims[0] == 3 ? 3 : layout.position_axes;
    shape.front() = head.position_axes;
    shape.back() = head.rows;
    return builder.input(llm::kHeadPositions, DType::kI32, std::move(shape));
  }

  [[nodiscard]] llm::HeadGraph import(const std::string& output, const HeadLayout& layout) const {
    GraphBuilder builder;
    llm::HeadGraph head{
        .file = file_.path(), .rows = builder.symbol("rows"), .wiring_is_clear = wiring_is_clear_};
    const auto bind_input = [&](const mnn::InputInfo& input) {
      return bind(input, layout, builder, head);
    };
    builder.output(llm::kHeadLogits, file_.import_into(builder, bind_input, {&output, 1})[0]);
    head.graph = builder.finish();
    tap_last_matrix(head);
    check_shapes(head);
    return head;
  }

  void tap_last_matrix(llm::HeadGraph& head) const {
    ValueId entering = kNoValue;
    for (const Node& node : head.graph.nodes) {
      if (is_recurrent(*node.op)) throw fault("it has recurrent layers");
      if (const auto* linear = node.as<op::Linear>()) {
        head.output_matrix = linear->parts[0].weight;
        entering = node.inputs[0];
      }
    }
    if (entering == kNoValue) throw fault("it has no output matrix");
    head.graph.outputs.push_back({llm::kHeadHidden, entering});
  }

  void check_shapes(llm::HeadGraph& head) const {
    const Matrix& matrix = *head.output_matrix;
    if (matrix.rows != tokens_) {
      throw fault(fmt::format(
          "it gives {} logits, but there are {} tokens; its .vocab file is missing or another's",
          matrix.rows, tokens_));
    }
    if (matrix.columns != width_) {
      throw fault(fmt::format("it is {} wide, but the model is {} wide", matrix.columns, width_));
    }
    const Value& logits = head.graph.values[head.graph.outputs[0].value];
    head.last_row_only = logits.elements() == tokens_;
    if (logits.type != DType::kF32 ||
        (!head.last_row_only && logits.elements() != head.rows * tokens_)) {
      throw fault(fmt::format("its output has the shape {}, not logits for each token",
                              to_string(logits.shape)));
    }
    if (head.graph.find_input(llm::kHeadEmbeddings) < 0 ||
        head.graph.find_input(llm::kHeadHidden) < 0) {
      throw fault("its logits do not depend on both the embedding and the hidden state");
    }
  }

  mnn::ModelFile file_;
  std::vector<mnn::InputUse> uses_;
  int64_t width_;
  int64_t tokens_;
  const mnn::InputInfo* embeddings_ = nullptr;
  const mnn::InputInfo* hidden_ = nullptr;
  bool wiring_is_clear_ = false;
};

}  // namespace

llm::HeadGraph import_head(const std::filesystem::path& file, const llm::Architecture& trunk,
                           int64_t tokens) {
  if (trunk.hidden_width != trunk.width) {
    throw Error(ErrorCode::kUnsupported, "{}: the model's graph gives it no hidden states",
                file.string());
  }
  return HeadImporter(file, trunk, tokens).import();
}

}  // namespace minnow::load
