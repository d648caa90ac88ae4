#pragma once

#include <span>
#include <vector>

#include "formats/mnn/importer.h"

// Small compositions of IR ops that many lowerings share. Axes may be negative.

namespace minnow::mnn {

/// A scalar of x's type.
ValueId scalar_like(GraphBuilder& builder, ValueId x, float value);
/// 1 where x is not zero, else 0.
ValueId is_nonzero(GraphBuilder& builder, ValueId x);
/// Limits beyond the finite floats are left out.
ValueId clamp(GraphBuilder& builder, ValueId x, float low, float high);
ValueId relu(GraphBuilder& builder, ValueId x);
/// x * silu(gate).
ValueId gate_with_silu(GraphBuilder& builder, ValueId x, ValueId gate);

/// For each of `rank` axes, whether `axes` lists it.
[[nodiscard]] std::vector<bool> mark_axes(std::span<const int> axes, int rank);
/// `axes` index the result.
ValueId insert_axes(GraphBuilder& builder, ValueId x, const std::vector<int>& axes);
ValueId remove_axes(GraphBuilder& builder, ValueId x, const std::vector<int>& axes);
ValueId move_axis(GraphBuilder& builder, ValueId x, int from, int to);
/// Element `index` of an axis, without that axis.
ValueId pick(GraphBuilder& builder, ValueId x, int axis, const Dim& index);
/// Joins tensors of one shape along a new axis.
ValueId stack(GraphBuilder& builder, std::vector<ValueId> parts, int axis);
/// x's shape; throws kBadModel unless it has that rank.
[[nodiscard]] Shape shape_of_rank(const GraphBuilder& builder, ValueId x, int rank);

/// One value for each channel, shaped to broadcast against x.
ValueId per_channel(GraphBuilder& builder, Operand x, std::vector<float> values);
/// x, of rank 2 to 4, as the IR's [batch, height, width, channels].
ValueId to_picture(GraphBuilder& builder, Operand x);
/// The reverse: a picture in the layout and the rank of `like`.
ValueId from_picture(GraphBuilder& builder, ValueId picture, Operand like);
/// The padding (before, after) with which a window of `span` gives ceil(extent / stride) results.
[[nodiscard]] std::pair<Dim, Dim> same_padding(const Dim& extent, int64_t span, int64_t stride);

}  // namespace minnow::mnn
