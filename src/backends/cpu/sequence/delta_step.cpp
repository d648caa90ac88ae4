#include "backends/cpu/sequence/delta_step.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/sequence/cpu_state.h"
#include "backends/cpu/sequence/prefetch.h"
#include "base/checked.h"
#include "kernels/delta.h"
#include "kernels/table.h"
#include "kernels/vector.h"

namespace minnow::cpu {
namespace {

// Rows that are convolved together, and then run over each strip while it is in the cache.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

// What the tasks of a step have in common.
struct DeltaPlan {
  DeltaPlan(const StepSource& source, const RecurrentLayout& given)
      : layout(given),
        delta(kernels::choose(kernels::delta_table(), source.isa)),
        vector(kernels::choose(kernels::vector_table(), source.isa)),
        normalise(source.node.as<op::LinearAttention>()->normalise),
        group(layout.value_heads / layout.key_heads),
        decays_at(2 * layout.key_size + group * layout.value_size),
        mixed_size(round_up(decays_at + group + 1, kLineFloats)) {
    const std::vector<float>& by_channel = source.node.as<op::LinearAttention>()->filter;
    filter.resize(by_channel.size());
    for (int64_t i = 0; i < std::ssize(filter); ++i) {
      filter[i % layout.taps * layout.channels + i / layout.taps] = by_channel[i];
    }
  }

  // A thread's scratch floats: mixed rows, a spare strip, one strip's changes, and then pointers.
  [[nodiscard]] int64_t scratch_floats() const {
    return round_up(kBlockRows * mixed_size + layout.strip_size() + layout.strip_columns,
                    kLineFloats);
  }
  [[nodiscard]] int64_t scratch_bytes() const {
    return round_up(scratch_floats() * sizeof(float) + layout.taps * sizeof(float*), kCacheLine);
  }

  RecurrentLayout layout;
  const kernels::DeltaKernels& delta;
  const kernels::VectorKernels& vector;
  bool normalise;
  int64_t group;  // Value heads for each key head.
  // A mixed row is one key head's query, key, values, decays and key . query, ready to use.
  int64_t decays_at;
  int64_t mixed_size;
  std::vector<float> filter;  // [taps, channels]
};

// One segment's tensors, from its first row. Positions count from the start of the conversation.
struct SegmentRows {
  const float* raw;
  const float* log_decay;
  const float* beta;
  float* out;
  int64_t begin;
  int64_t end;
  int64_t first_logged;  // The updates from this position on are left pending.
};

// All the work of one key head and its value heads, which no other task reads or writes.
class HeadTask {
 public:
  HeadTask(const DeltaPlan& plan, const RecurrentMemory& memory, const SegmentRows& rows,
           int64_t key_head, std::byte* scratch)
      : plan_(plan),
        layout_(plan.layout),
        memory_(memory),
        rows_(rows),
        key_head_(key_head),
        first_head_(key_head * plan.group),
        mixed_(reinterpret_cast<float*>(scratch)),
        spare_strip_(mixed_ + kBlockRows * plan.mixed_size),
        change_(spare_strip_ + layout_.strip_size()),
        window_(reinterpret_cast<const float**>(mixed_ + plan.scratch_floats())) {}

  void run() const {
    if (rows_.begin == 0) {
      std::fill_n(memory_.matrices() + layout_.strip_at(first_head_, 0),
                  plan_.group * layout_.strips * layout_.strip_size(), 0.0F);
    }
    int64_t pending = memory_.pending();
    for (int64_t begin = rows_.begin; begin < rows_.end; begin += kBlockRows) {
      const int64_t end = std::min(begin + kBlockRows, rows_.end);
      const Block block{pending, begin, end, std::min(end - 1, rows_.first_logged)};
      for (int64_t position = begin; position < end; ++position)
        mix(position, mixed(block, position));
      for (int64_t head = first_head_; head < first_head_ + plan_.group; ++head) {
        for (int64_t strip = 0; strip < layout_.strips; ++strip) run_strip(block, head, strip);
      }
      log_keys(block);
      pending = block.first_logged;
    }
    log_raw_rows();
  }

 private:
  // The matrices lack the updates from `pending` on before the block, and from `first_logged` on
  // after it.
  struct Block {
    int64_t pending;
    int64_t begin;
    int64_t end;
    int64_t first_logged;
  };

  [[nodiscard]] float* mixed(const Block& block, int64_t position) const {
    return mixed_ + (position - block.begin) * plan_.mixed_size;
  }

  [[nodiscard]] const float* raw_row(int64_t position) const {
    return position < rows_.begin ? memory_.entry(position) + layout_.entry_offset
                                  : rows_.raw + (position - rows_.begin) * layout_.channels;
  }

  // Calls `visit(first channel, count)` for the head's query, key and values.
  template <typename Visit>
  void for_each_channel_run(Visit visit) const {
    const int64_t size = layout_.key_size;
    visit(key_head_ * size, size);
    visit((layout_.key_heads + key_head_) * size, size);
    visit(2 * layout_.key_heads * size + first_head_ * layout_.value_size,
          plan_.group * layout_.value_size);
  }

  void mix(int64_t position, float* row) const {
    for (int64_t tap = 0; tap < layout_.taps; ++tap) {
      window_[tap] = raw_row(position - layout_.taps + 1 + tap);
    }
    float* next = row;
    for_each_channel_run([&](int64_t first, int64_t count) {
      if (position + kRowsAhead < rows_.end)
        prefetch(raw_row(position + kRowsAhead) + first, count);
      plan_.delta.convolve(window_, plan_.filter.data(), layout_.channels, layout_.taps, first,
                           count, next);
      next += count;
    });
    const int64_t gates = (position - rows_.begin) * layout_.value_heads + first_head_;
    plan_.vector.unary(UnaryFn::kExp, rows_.log_decay + gates, next, plan_.group);
    next[plan_.group] = plan_.delta.scale_query_and_key(row, row + layout_.key_size,
                                                        layout_.key_size, plan_.normalise);
  }

  void run_strip(const Block& block, int64_t head, int64_t strip) const {
    float* const stored = memory_.matrices() + layout_.strip_at(head, strip);
    // An update that may yet be dropped is applied only to a spare copy.
    float* current = stored;
    const auto target_for = [&](int64_t position) {
      return position < block.first_logged ? stored : spare_strip_;
    };
    for (int64_t position = block.pending; position < block.begin - 1; ++position) {
      plan_.delta.update(memory_.update_of(layout_, position, head, strip), layout_.key_size,
                         current, target_for(position));
      current = target_for(position);
    }
    kernels::DeltaUpdate previous = memory_.update_of(layout_, block.begin - 1, head, strip);
    const int64_t column = strip * layout_.strip_columns;
    for (int64_t position = block.begin; position < block.end; ++position) {
      const float* query = mixed(block, position);
      const float* key = query + layout_.key_size;
      const float* decays = query + plan_.decays_at;
      const int64_t index = (position - rows_.begin) * layout_.value_heads + head;
      const kernels::DeltaRow row{
          .query = query,
          .key = key,
          .value = key + layout_.key_size + (head - first_head_) * layout_.value_size + column,
          .columns = std::min(layout_.strip_columns, layout_.value_size - column),
          .overlap = decays[plan_.group],
          .decay = decays[head - first_head_],
          .beta = rows_.beta[index],
          .cold = position == block.begin};
      float* change = position < block.first_logged
                          ? change_
                          : memory_.entry(position) + layout_.change_at(head, strip);
      plan_.delta.step(previous, row, layout_.key_size, current, target_for(position - 1), change,
                       rows_.out + index * layout_.value_size + column);
      current = target_for(position - 1);
      previous = {row.decay, key, change};
    }
  }

  // This follows the strips, which may still need the entries that it replaces.
  void log_keys(const Block& block) const {
    for (int64_t position = std::max(block.first_logged, block.begin); position < block.end;
         ++position) {
      const float* row = mixed(block, position);
      float* entry = memory_.entry(position);
      std::copy_n(row + layout_.key_size, layout_.key_size, entry + layout_.key_at(key_head_));
      std::copy_n(row + plan_.decays_at, plan_.group, entry + layout_.decay_at(first_head_));
    }
  }

  // Keeps the convolution's window for every length to which the state can be rewound.
  void log_raw_rows() const {
    const int64_t oldest = std::max(rows_.first_logged + 2 - layout_.taps, rows_.begin);
    for (int64_t position = oldest; position < rows_.end; ++position) {
      float* entry = memory_.entry(position) + layout_.entry_offset;
      for_each_channel_run([&](int64_t first, int64_t count) {
        std::copy_n(raw_row(position) + first, count, entry + first);
      });
    }
  }

  const DeltaPlan& plan_;
  const RecurrentLayout& layout_;
  const RecurrentMemory& memory_;
  const SegmentRows& rows_;
  int64_t key_head_;
  int64_t first_head_;
  float* mixed_;
  float* spare_strip_;
  float* change_;
  const float** window_;
};

void run_delta(const DeltaPlan& plan, const Invocation& call) {
  const RecurrentLayout& layout = plan.layout;
  check_segment_rows(call.segments, call.input().extents[0]);
  call.scratch.ensure(call.pool.size() * plan.scratch_bytes());
  int64_t row = 0;
  for (const Segment& segment : call.segments) {
    CpuState& state = CpuState::of(segment);
    const int64_t end = state.length() + segment.rows;
    const SegmentRows rows{.raw = call.input(0).as() + row * layout.channels,
                           .log_decay = call.input(1).as() + row * layout.value_heads,
                           .beta = call.input(2).as() + row * layout.value_heads,
                           .out = call.output().as() + row * layout.value_heads * layout.value_size,
                           .begin = state.length(),
                           .end = end,
                           .first_logged = end - segment.tentative_rows - 1};
    const RecurrentMemory& memory = state.change_recurrent();
    call.pool.run(layout.key_heads, [&](int64_t key_head, int thread) {
      HeadTask(plan, memory, rows, key_head, call.scratch.data() + thread * plan.scratch_bytes())
          .run();
    });
    row += segment.rows;
  }
}

}  // namespace

std::unique_ptr<Step> make_delta_step(const StepSource& source, const RecurrentLayout& layout) {
  return make_step(
      [plan = DeltaPlan(source, layout)](const Invocation& call) { run_delta(plan, call); });
}

}  // namespace minnow::cpu
