#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "graph/builder.h"

namespace minnow::mnn {

/// An input as its file declares it.
struct InputInfo {
  std::string name;
  DType type = DType::kF32;
  /// Only a hint: an axis that varies is -1, but a first axis that varies may be stored as 1.
  std::vector<int64_t> dims;
};

/// Where an input's elements flow to, which tells its role whatever its name. What is computed from
/// its shape alone does not count.
struct InputUse {
  bool attention_mask = false;  // The mask of an Attention op.
  bool rotation = false;        // A cosine or a sine, or the angles of a RoPE op.
  bool slice_start = false;
  /// 0 or 1 if it is the source of that operand of the first Concat that joins two float inputs.
  int joined_operand = -1;
};

struct ImportOptions {
  /// If positive, it replaces 1 / sqrt(head size) in Attention ops: a bundle's `attn_scale`.
  float attention_scale = 0;
  /// Whether an Attention op with no mask is causal, as in MNN. If not, it sees every key.
  bool causal_without_mask = true;
};

/// Makes the value that stands for an input, in the builder that is being imported into: an input
/// with a symbolic shape, a constant, a mask rule or any other value of the declared type.
using BindInput = FunctionRef<ValueId(const InputInfo&)>;

class Container;

/// A verified .mnn graph and its weight file, both mapped. Copies are cheap, and what is imported
/// keeps the mappings alive. Every Error that it throws names the file.
class ModelFile {
 public:
  /// `weights` defaults to the graph's path plus ".weight". That file may be absent if nothing that
  /// is imported lies in it.
  explicit ModelFile(const std::filesystem::path& graph, const std::filesystem::path& weights = {});

  [[nodiscard]] const std::filesystem::path& path() const;
  /// Of the converter that wrote it, such as "3.4.1"; empty if it is not recorded.
  [[nodiscard]] std::string version() const;
  /// Whether `minnow convert` wrote it, so that it has none of the faults of MNN's exporter.
  [[nodiscard]] bool is_written_by_minnow() const;
  /// The whole weight file; throws kNotFound if there is none.
  [[nodiscard]] Bytes weights() const;

  [[nodiscard]] const std::vector<InputInfo>& inputs() const { return inputs_; }
  /// Null if there is no such input.
  [[nodiscard]] const InputInfo* find_input(std::string_view name) const;
  /// One for each of inputs().
  [[nodiscard]] std::vector<InputUse> input_uses() const;

  [[nodiscard]] const std::vector<std::string>& outputs() const { return outputs_; }
  [[nodiscard]] bool has_output(std::string_view name) const;

  /// Adds the ops that the `wanted` tensors need, and returns those tensors' values; it does not
  /// mark them as the builder's outputs. Any named tensor may be wanted. `bind` is called once for
  /// each input that is needed, and for no other. Weights stay in their files.
  ///
  /// Values have the logical shapes that MNN reports. Attention ops that keep keys and values get
  /// cache numbers from 0 up, in order.
  std::vector<ValueId> import_into(GraphBuilder& builder, BindInput bind,
                                   std::span<const std::string> wanted,
                                   const ImportOptions& options = {}) const;

 private:
  std::shared_ptr<const Container> container_;
  std::vector<InputInfo> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace minnow::mnn
