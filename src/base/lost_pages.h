#pragma once

#include <cstddef>
#include <span>

namespace minnow {

/// Reading a mapped page that its file has lost, by being cut short or to a failing disk, raises
/// SIGBUS. While a guard lives, its mapping turns to zeros instead, so the reader must ask
/// tripped() before trusting what it has computed. Any other SIGBUS takes its usual course.
class LostPageGuard {
 public:
  struct Slot;

  /// `mapping` is read-only, and must outlive the guard.
  explicit LostPageGuard(std::span<const std::byte> mapping);
  ~LostPageGuard();
  LostPageGuard(const LostPageGuard&) = delete;
  LostPageGuard& operator=(const LostPageGuard&) = delete;

  [[nodiscard]] bool tripped() const;

 private:
  Slot* slot_;
};

}  // namespace minnow
