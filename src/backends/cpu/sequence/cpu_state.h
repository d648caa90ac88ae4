#pragma once

#include <memory>

#include "backends/cpu/sequence/cache_pages.h"
#include "backends/cpu/sequence/recurrent_memory.h"
#include "backends/cpu/sequence/state_layout.h"
#include "runtime/segment_checks.h"

namespace minnow::cpu {

class CpuState final : public State {
 public:
  explicit CpuState(std::shared_ptr<const StateLayout> layout);

  /// The state of a segment that begin_pass has accepted.
  [[nodiscard]] static CpuState& of(const Segment& segment) {
    return static_cast<CpuState&>(*segment.state);
  }

  /// During a pass, this is still the length before it.
  [[nodiscard]] int64_t length() const override { return length_; }
  [[nodiscard]] std::unique_ptr<State> fork() override;
  [[nodiscard]] bool can_rewind(int64_t length) const override;
  void rewind(int64_t length) override;
  void reserve(int64_t length) override;
  [[nodiscard]] std::vector<MemoryBlock> memory() const override;
  [[nodiscard]] std::vector<std::byte> contents() override;
  [[nodiscard]] StateImage save() override;
  void restore(const StateImage& image, int64_t length) override;

  [[nodiscard]] const StateLayout& layout() const { return *layout_; }
  [[nodiscard]] std::byte* const* pages(const CacheLayout& cache) const {
    return (cache.slides ? sliding_ : pages_).addresses();
  }
  /// For a step that is about to change it, after which the pass cannot be undone.
  [[nodiscard]] const RecurrentMemory& change_recurrent() {
    changing_ = true;
    return recurrent_;
  }

  void begin(const Segment& segment);
  void end(const Segment& segment);
  void abandon();

 private:
  [[nodiscard]] std::vector<CachePages::Page> save_pages(bool sliding);

  std::shared_ptr<const StateLayout> layout_;
  CachePages pages_;
  CachePages sliding_;
  RecurrentMemory recurrent_;
  int64_t length_ = 0;
  bool changing_ = false;
};

}  // namespace minnow::cpu
