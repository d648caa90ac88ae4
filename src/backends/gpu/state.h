#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/state_layout.h"
#include "runtime/segment_checks.h"

namespace minnow::gpu {

/// A conversation's memory on the device. Forks share their pages of keys and values, and
/// one that writes to a shared page first copies it. Recurrent memory is copied whole.
///
/// The recurrent matrices hold only the settled rows. The inputs of tentative rows wait in the
/// history, and the next pass runs those that were not rewound before its own.
class GpuState final : public State {
 public:
  explicit GpuState(std::shared_ptr<const StateLayout> layout) : layout_(std::move(layout)) {}

  /// Of a segment that begin() has been called for.
  [[nodiscard]] static GpuState& of(const Segment& segment) {
    return static_cast<GpuState&>(*segment.state);
  }

  [[nodiscard]] int64_t length() const override { return length_; }
  [[nodiscard]] std::unique_ptr<State> fork() override;
  [[nodiscard]] bool can_rewind(int64_t length) const override;
  void rewind(int64_t length) override;
  void reserve(int64_t length) override;
  [[nodiscard]] std::vector<MemoryBlock> memory() const override;
  [[nodiscard]] std::vector<std::byte> contents() override;

  [[nodiscard]] const StateLayout& layout() const { return *layout_; }
  [[nodiscard]] std::span<const PagePtr> pages() const { return pages_; }

  /// Makes the memory its own, and large enough. If it throws, nothing has changed.
  void begin(const Segment& segment);
  /// Adds the launches of one recurrent op, for the segment that starts at `first_row` of the op's
  /// inputs and its output.
  void run_recurrent(size_t number, const Segment& segment, int64_t first_row, Bound tensors,
                     LaunchList& list) const;
  /// Once the launches have run.
  void end(const Segment& segment);

 private:
  struct Recurrent {
    std::vector<BufferPtr> matrices;  // Null for an op that has none.
    BufferPtr history;
    BufferPtr next_history;  // A pass reads the one and writes the other.
  };

  [[nodiscard]] int64_t history_bytes(int64_t unsettled_rows) const;
  [[nodiscard]] int64_t origin() const;
  void drop_unused_pages();
  void own_pages(int64_t length);
  void own_recurrent();
  void run_short_conv(const RecurrentLayout& part, const Segment& segment, int64_t first_row,
                      Bound tensors, LaunchList& list) const;

  std::shared_ptr<const StateLayout> layout_;
  std::vector<PagePtr> pages_;
  std::shared_ptr<Recurrent> memory_;  // Null until it is needed.
  int64_t length_ = 0;
  int64_t settled_ = 0;
};

}  // namespace minnow::gpu
