#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace minnow::test {

/// A fresh folder that is removed with its contents on destruction.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path operator/(const std::filesystem::path& name) const {
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// The conformance data: $MINNOW_SHARED, else `shared` beside the checkout. Empty when it is
/// absent, and the test should then skip; under $MINNOW_REQUIRE_SHARED its absence is a failure.
[[nodiscard]] std::optional<std::filesystem::path> shared_dir();

/// Succeeds if `action` throws an Error whose message holds every one of `parts`.
[[nodiscard]] testing::AssertionResult fails_with(const std::function<void()>& action,
                                                  std::initializer_list<std::string_view> parts);

}  // namespace minnow::test
