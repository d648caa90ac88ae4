#include "load/checkpoint/tower_graph.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "graph/builder.h"
#include "load/checkpoint/rotary.h"
#include "load/checkpoint/tensor_names.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::load {
namespace {

// Hosts cut pictures to these sizes whatever the bundle says, so no others can be converted.
constexpr int64_t kChannels = 3;
constexpr int64_t kFrames = 2;
constexpr int64_t kPatchSide = 16;
constexpr int64_t kGroupSide = 2;

constexpr int64_t kGroupPatches = kGroupSide * kGroupSide;
constexpr int64_t kCorners = 4;
constexpr double kRopeTheta = 10000;
constexpr float kEpsilon = 1e-6F;

void refuse_unsupported_tower(const Config& config) {
  config.require_size("in_channels", kChannels);
  config.require_size("temporal_patch_size", kFrames);
  config.require_size("patch_size", kPatchSide);
  config.require_size("spatial_merge_size", kGroupSide);
  if (config.text("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh") {
    throw config.unsupported("hidden_act");
  }
}

// The residual stream is [patches, width].
class TowerBuilder {
 public:
  TowerBuilder(const Checkpoint& checkpoint, const TensorSource& tensors)
      : checkpoint_(checkpoint),
        tensors_(tensors),
        config_(checkpoint.config.section("vision_config")),
        width_(config_.size("hidden_size")),
        heads_(config_.size("num_heads")),
        patches_(builder_.symbol("groups") * kGroupPatches) {
    refuse_unsupported_tower(config_);
    if (width_ % (4 * heads_) != 0) throw config_.unsupported("num_heads");
  }

  Graph build(Host host) {
    const ValueId pixels = builder_.input(
        "patches", DType::kF32, {patches_, kChannels * kFrames * kPatchSide * kPatchSide});
    const ValueId positions = builder_.input(kMnnPositions, DType::kI32, {2, patches_});
    if (host == Host::kMnn) builder_.input(kMnnMask, DType::kF32, {1, patches_, patches_});
    const ValueId learned = learned_positions();
    rotary_ = add_rotary_tables(builder_, rotary(), positions);

    const Projection embedding = tensors_.projection(
        full("patch_embed.proj"), {width_, kChannels, kFrames, kPatchSide, kPatchSide});
    ValueId x = builder_.add(builder_.linear(pixels, embedding), learned);
    const int64_t depth = config_.size("depth");
    const std::vector<int64_t> tapped = deepstack_blocks(depth);
    const int64_t joined = kGroupPatches * width_;
    const auto merged = [&](ValueId groups, const std::string& name) {
      return mlp(groups, name, joined, UnaryFn::kGeluErf, checkpoint_.width);
    };
    std::vector<ValueId> planes;
    for (int64_t i = 0; i < depth; ++i) {
      x = block(x, fmt::format("blocks.{}.", i));
      if (std::ranges::count(tapped, i) == 0) continue;
      // These mergers normalise a whole group, and the last one each patch.
      const std::string name = fmt::format("deepstack_merger_list.{}.", planes.size());
      const ValueId plane = merged(norm(builder_.reshape(x, {-1, joined}), name + "norm"), name);
      planes.push_back(builder_.reshape(plane, {1, -1, checkpoint_.width}));
    }
    x = merged(builder_.reshape(norm(x, "merger.norm"), {-1, joined}), "merger.");
    builder_.output("image_embeds", builder_.reshape(x, {-1, 1, checkpoint_.width}));
    if (!planes.empty()) builder_.output("deepstack_feature", builder_.concat(planes, 0));
    return builder_.finish();
  }

 private:
  [[nodiscard]] static std::string full(const std::string& name) { return kTowerPrefix + name; }

  // The blocks whose results go to the decoder's first layers, in their order.
  [[nodiscard]] std::vector<int64_t> deepstack_blocks(int64_t depth) const {
    std::vector<int64_t> blocks = config_.integers(kDeepstackBlocksKey);
    if (std::ssize(blocks) != checkpoint_.spec().deepstack_layers) {
      throw config_.unsupported(kDeepstackBlocksKey);
    }
    if (!blocks.empty() &&
        (blocks.front() < 0 || blocks.back() >= depth ||
         std::ranges::adjacent_find(blocks, std::greater_equal()) != blocks.end())) {
      throw config_.fault(kDeepstackBlocksKey, fmt::format("must rise, and stay below {}", depth));
    }
    return blocks;
  }

  // Half of a head's pairs turn with the row, and then half with the column.
  [[nodiscard]] Rotary rotary() const {
    Rotary result;
    for (const int axis : {0, 1}) {
      for (const float frequency : plain_frequencies(kRopeTheta, width_ / heads_ / 4)) {
        result.frequencies.push_back(frequency);
        result.axes.push_back(axis);
      }
    }
    return result;
  }

  ValueId learned_positions() {
    const ValueId cells = builder_.input("idx_tensor", DType::kI32, {kCorners, patches_});
    const ValueId shares = builder_.input("weight_tensor", DType::kF32, {kCorners, patches_});
    const int64_t count = position_table_side(checkpoint_) * position_table_side(checkpoint_);
    builder_.set_name(full("pos_embed"));
    const ValueId table = builder_.floats(
        tensors_.floats(full("pos_embed.weight"), {count, width_}), {count, width_});
    const ValueId corners = builder_.mul(builder_.gather(table, cells, 0),
                                         builder_.reshape(shares, {kCorners, patches_, 1}));
    return builder_.reshape(builder_.reduce(ReduceFn::kSum, corners, 0), {patches_, width_});
  }

  ValueId linear(ValueId x, const std::string& name, int64_t outputs) {
    builder_.set_name(full(name));
    const int64_t inputs = builder_.extent(x, -1).constant();
    return builder_.linear(x, tensors_.projection(full(name), {outputs, inputs}));
  }

  ValueId norm(ValueId x, const std::string& name) {
    builder_.set_name(full(name));
    const int64_t size = builder_.extent(x, -1).constant();
    return builder_.norm(x, {.epsilon = kEpsilon,
                             .gain = tensors_.floats(full(name + ".weight"), {size}),
                             .bias = tensors_.floats(full(name + ".bias"), {size})});
  }

  ValueId mlp(ValueId x, const std::string& name, int64_t inner, UnaryFn fn, int64_t outputs) {
    return linear(builder_.unary(fn, linear(x, name + "linear_fc1", inner)), name + "linear_fc2",
                  outputs);
  }

  ValueId block(ValueId x, const std::string& name) {
    const ValueId qkv = linear(norm(x, name + "norm1"), name + "attn.qkv", 3 * width_);
    const auto part = [&](int64_t index) {
      return builder_.reshape(builder_.slice(qkv, 1, index * width_, width_),
                              {patches_, heads_, width_ / heads_});
    };
    const ValueId q = builder_.rope(part(0), rotary_.cos, rotary_.sin);
    const ValueId k = builder_.rope(part(1), rotary_.cos, rotary_.sin);
    const ValueId mixed =
        builder_.reshape(builder_.attention(q, k, part(2), {}), {patches_, width_});
    x = builder_.add(x, linear(mixed, name + "attn.proj", width_));
    return builder_.add(x, mlp(norm(x, name + "norm2"), name + "mlp.",
                               config_.size("intermediate_size"), UnaryFn::kGeluTanh, width_));
  }

  const Checkpoint& checkpoint_;
  const TensorSource& tensors_;
  Config config_;
  int64_t width_;
  int64_t heads_;
  GraphBuilder builder_;
  Dim patches_;
  RotaryTables rotary_;
};

}  // namespace

int64_t position_table_side(const Checkpoint& checkpoint) {
  const int64_t cells = checkpoint.config.section("vision_config").size("num_position_embeddings");
  return std::llround(std::sqrt(static_cast<double>(cells)));
}

Graph build_tower(const Checkpoint& checkpoint, const TensorSource& tensors, Host host) {
  return TowerBuilder(checkpoint, tensors).build(host);
}

}  // namespace minnow::load
