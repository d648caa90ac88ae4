#include "support/fixtures.h"

#include <cstdlib>
#include <string>

#include "base/environment.h"
#include "base/error.h"

namespace minnow::test {

TempDir::TempDir() {
  std::string pattern = (std::filesystem::temp_directory_path() / "minnow-test-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) throw Error(ErrorCode::kIo, "cannot create {}", pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::optional<std::filesystem::path> shared_dir() {
  std::filesystem::path folder =
      environment("MINNOW_SHARED")
          .value_or(environment("MINNOW_SOURCE_DIR").value_or(".") + "/../shared");
  if (std::filesystem::is_directory(folder / "bundles")) return folder;
  if (environment("MINNOW_REQUIRE_SHARED")) ADD_FAILURE() << folder << " is required but missing";
  return std::nullopt;
}

testing::AssertionResult fails_with(const std::function<void()>& action,
                                    std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    for (const std::string_view part : parts) {
      if (message.find(part) == std::string_view::npos) {
        return testing::AssertionFailure() << '"' << message << "\" lacks \"" << part << '"';
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "no Error was thrown";
}

}  // namespace minnow::test
