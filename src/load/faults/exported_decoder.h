#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/rewriter.h"
#include "llm/model_parts.h"

// Exporters spell one layer in many ways. Once its rotations are Rope ops, each is
//
//   q ─ [Norm] ─ Rope ─┐
//   k ─ [Norm] ─ Rope ─┼─ Attention
//   v ─────────────────┘
//
// and a repair need only say what becomes of those nodes. To take RoPE out of layer 3, its rule
// replaces the output of each of that layer's Rope nodes by the node's first input.

namespace minnow::load {

/// Indexes into the graph's nodes.
struct AttentionLayer {
  int attention = 0;
  std::vector<int> ropes;  // Those that make its queries and keys.
};

/// The decoder of an export that may be faulty, and the record of what is done about it.
class ExportedDecoder {
 public:
  /// Is given each Attention or Rope node, with the number of its layer.
  using LayerRule = FunctionRef<void(Rewriter&, const Node&, int layer)>;

  explicit ExportedDecoder(llm::ModelParts& parts);

  [[nodiscard]] const Graph& graph() const { return parts_.decoder; }
  [[nodiscard]] const std::vector<AttentionLayer>& layers() const { return layers_; }
  [[nodiscard]] const op::Attention& attention(int layer) const;
  /// The base of the layer's frequencies, unless they are scaled or it has none.
  [[nodiscard]] std::optional<double> rope_base(int layer) const;
  /// The Norm nodes that feed Rope nodes.
  [[nodiscard]] std::vector<int> head_norms() const;

  /// `done` is what `minnow show` will say. Node indexes from before a repair no longer hold.
  void repair(std::string done, const Rewriter::Rule& rule);
  void repair_layers(std::string done, LayerRule rule);
  /// Warns of a fault that cannot be repaired. `lack` completes "this export lacks".
  void cannot_repair(std::string_view lack, std::string_view checkpoint);

 private:
  void find_layers();

  llm::ModelParts& parts_;
  std::vector<AttentionLayer> layers_;
};

/// Gives Rope nodes other frequencies, within one repair. They share one table of angles.
class NewAngles {
 public:
  NewAngles(double base, double slowing) : base_(base), slowing_(slowing) {}

  void apply(Rewriter& pass, const Node& rope);

 private:
  double base_;
  double slowing_;  // Divides every frequency.
  ValueId cosines_ = kNoValue;
  ValueId sines_ = kNoValue;
};

}  // namespace minnow::load
