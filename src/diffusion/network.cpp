#include "diffusion/network.h"

#include <cmath>

#include "base/error.h"
#include "base/finite.h"

namespace minnow::diffusion {
namespace {

std::string weight_format(const Matrix& matrix) {
  if (matrix.is_quantised()) return fmt::format("int{}", matrix.quantisation.bits);
  if (matrix.storage == Storage::kF16) return "fp16";
  return matrix.storage == Storage::kBf16 ? "bf16" : "fp32";
}

}  // namespace

void NetworkFacts::add(const Program& program) {
  const auto count = [&](const Matrix& matrix) {
    parameters += matrix.rows * matrix.columns;
    const int64_t in_format = parameters_by_format_[weight_format(matrix)] +=
        matrix.rows * matrix.columns;
    if (in_format > parameters_by_format_[weights]) weights = weight_format(matrix);
  };
  for (const Node& node : program.graph.nodes) {
    if (const auto* linear = node.as<op::Linear>()) {
      for (const Projection& part : linear->parts) count(*part.weight);
    }
    if (const auto* convolution = node.as<op::Conv2d>()) count(*convolution->filter.weight);
    if (node.as<op::Attention>() != nullptr) ++attention_layers;
  }
  notes.insert(notes.end(), program.notes.begin(), program.notes.end());
}

std::vector<ValueId> import_outputs(const mnn::ModelFile& file, GraphBuilder& builder,
                                    const std::map<std::string, ValueId>& inputs,
                                    std::span<const std::string> outputs) {
  const auto bind = [&](const mnn::InputInfo& input) {
    const auto found = inputs.find(input.name);
    if (found == inputs.end()) {
      throw Error(ErrorCode::kUnsupported,
                  "it needs an input '{}', which Qwen-Image 2.1 does not have", input.name);
    }
    return found->second;
  };
  return file.import_into(builder, bind, outputs);
}

Graph import_network(const mnn::ModelFile& file, GraphBuilder& builder,
                     const std::map<std::string, ValueId>& inputs, const std::string& output) {
  builder.output(output, import_outputs(file, builder, inputs, std::span(&output, 1))[0]);
  return builder.finish();
}

void require_finite(std::span<const float> values, std::string_view what) {
  if (!all_finite(values)) {
    throw Error(ErrorCode::kNumeric, "{} are not all finite numbers; the weights may be damaged",
                what);
  }
}

void RotationTable::append(int64_t position, float base, int count) {
  for (int column = 0; column < count; ++column) {
    const float frequency =
        1 / std::pow(base, static_cast<float>(column) / static_cast<float>(count));
    const float angle = static_cast<float>(position) * frequency;
    cos.push_back(std::cos(angle));
    sin.push_back(std::sin(angle));
  }
}

}  // namespace minnow::diffusion
