#pragma once

#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/mnn/container.h"
#include "formats/mnn/model_file.h"
#include "formats/mnn/op_list.h"

namespace minnow::mnn {

/// A tensor of the file. Every value is dense in its logical shape; the format is only a tag that
/// tells some ops where the channels are.
struct Operand {
  ValueId value = kNoValue;
  schema::Format format = schema::Format::NCHW;
};

/// The state of one import: it walks the main graph and any subgraphs, lowering each op.
class Importer {
 public:
  /// Gives the value of an Input op's tensor, by the tensor's number.
  using BindTensor = FunctionRef<ValueId(int tensor)>;

  Importer(const Container& file, GraphBuilder& builder, const ImportOptions& options);

  [[nodiscard]] const Container& file() const { return file_; }
  [[nodiscard]] GraphBuilder& builder() const { return builder_; }
  [[nodiscard]] const ImportOptions& options() const { return options_; }

  std::vector<Operand> run_main(std::span<const int> wanted, BindTensor bind);

  /// Throws kBadModel if there is none of that name.
  [[nodiscard]] const schema::SubGraph& subgraph(std::string_view name) const;
  /// Lowers a copy of the subgraph. `given` has the operands of its inputs, by tensor number.
  std::vector<Operand> run_subgraph(const OpList& graph, const std::map<int, Operand>& given,
                                    std::span<const int> wanted);

  /// Counts ops of subgraphs towards the limit on them, and throws kUnsupported past it.
  void count_unrolled(int64_t ops);

  /// Numbers a new cache of keys and values, which later ops may share by `layer`.
  int add_cache(int layer);
  [[nodiscard]] int shared_cache(int layer) const;

 private:
  std::vector<Operand> run(const OpList& graph, std::vector<Operand> tensors,
                           std::span<const int> wanted, BindTensor bind);
  void lower(const OpList& graph, const schema::Op& op, std::vector<Operand>& tensors,
             BindTensor bind);

  void check_growth();

  const Container& file_;
  GraphBuilder& builder_;
  ImportOptions options_;
  std::unordered_map<std::string_view, const schema::SubGraph*> subgraphs_;
  std::vector<int> cache_layers_;
  int depth_ = 0;
  int64_t unrolled_ = 0;
  size_t weighed_nodes_ = 0;
  int64_t graph_bytes_ = 0;  // About what those nodes take.
};

}  // namespace minnow::mnn
