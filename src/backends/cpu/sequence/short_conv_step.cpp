// The state of a short convolution is its part of RecurrentMemory's history: u = b * x for each
// recent row. With 3 taps, a pass of rows 10 to 14 whose last two are tentative reads entries 8 and
// 9. It may be rewound to a length of 13, so it leaves entries 11 to 14.

#include "backends/cpu/sequence/short_conv_step.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/sequence/cpu_state.h"
#include "base/checked.h"
#include "kernels/matmul.h"
#include "kernels/table.h"
#include "kernels/vector.h"

namespace minnow::cpu {
namespace {

class ShortConvStep final : public Step {
 public:
  ShortConvStep(const op::ShortConv& conv, const RecurrentLayout& layout, Isa isa)
      : matmul_(kernels::choose(kernels::matmul_table(), isa)),
        vector_(kernels::choose(kernels::vector_table(), isa)),
        layout_(layout),
        filter_(conv.filter.size()) {
    for (int64_t i = 0; i < std::ssize(filter_); ++i) {
      filter_[i % layout.taps * layout.channels + i / layout.taps] = conv.filter[i];
    }
  }

  void run(const Invocation& call) const override {
    check_segment_rows(call.segments, call.input().extents[0]);
    call.scratch.ensure(call.output().elements * sizeof(float));
    int64_t row = 0;
    for (const Segment& segment : call.segments) {
      CpuState& state = CpuState::of(segment);
      const int64_t at = row * layout_.channels;
      const Rows rows{.memory = state.change_recurrent(),
                      .in = call.input().as() + 3 * at,
                      .products = call.scratch.as<float>() + at,
                      .out = call.output().as() + at,
                      .begin = state.length(),
                      .end = state.length() + segment.rows,
                      .tentative = segment.tentative_rows};
      const int64_t grain = round_up(ceil_div(kTaskElements, segment.rows), kLeastChannels);
      call.pool.run_ranges(layout_.channels, grain, [&](int64_t begin, int64_t end, int) {
        convolve(rows, begin, end - begin);
      });
      row += segment.rows;
    }
  }

 private:
  static constexpr int64_t kTaskElements = 16 << 10;
  // A multiple of every vector's width, so that a channel's lane never depends on the cut.
  static constexpr int64_t kLeastChannels = 128;

  // One segment's tensors, from its first row. Positions count from the start of the conversation.
  struct Rows {
    const RecurrentMemory& memory;
    const float* in;
    float* products;
    float* out;
    int64_t begin;
    int64_t end;
    int64_t tentative;
  };

  // For `count` channels from `first`.
  void convolve(const Rows& rows, int64_t first, int64_t count) const {
    const int64_t width = layout_.channels;
    const auto kept = [&](int64_t position) {
      return rows.memory.entry(position) + layout_.entry_offset + first;
    };
    const auto product = [&](int64_t position) {
      return position < rows.begin ? kept(position)
                                   : rows.products + (position - rows.begin) * width + first;
    };
    const auto multiply = [&](const float* a, const float* b, float* out) {
      vector_.binary(BinaryFn::kMul, a, 1, b, 1, out, count);
    };
    for (int64_t position = rows.begin; position < rows.end; ++position) {
      const float* b = rows.in + (position - rows.begin) * 3 * width + first;
      float* out = rows.out + (position - rows.begin) * width + first;
      multiply(b, b + 2 * width, product(position));
      std::fill_n(out, count, 0.0F);
      for (int64_t tap = 0; tap < layout_.taps; ++tap) {
        matmul_.add_products(product(position + 1 - layout_.taps + tap),
                             &filter_[tap * width + first], out, count);
      }
      multiply(b + width, out, out);
    }
    const int64_t oldest = std::max(rows.end - rows.tentative + 1 - layout_.taps, rows.begin);
    for (int64_t position = oldest; position < rows.end; ++position) {
      std::copy_n(product(position), count, kept(position));
    }
  }

  const kernels::MatmulKernels& matmul_;
  const kernels::VectorKernels& vector_;
  RecurrentLayout layout_;
  std::vector<float> filter_;  // [taps, channels]
};

}  // namespace

std::unique_ptr<Step> make_short_conv_step(const StepSource& source,
                                           const RecurrentLayout& layout) {
  return std::make_unique<ShortConvStep>(*source.node.as<op::ShortConv>(), layout, source.isa);
}

}  // namespace minnow::cpu
