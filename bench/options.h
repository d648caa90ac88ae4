#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace minnow::bench {

/// The command line of a small benchmark. Take each option that it knows, then call finish().
class Options {
 public:
  Options(int argc, char** argv) : words_(argv + 1, argv + argc) {}

  bool flag(std::string_view name) { return std::erase(words_, name) > 0; }

  std::optional<std::string_view> text(std::string_view name) {
    const auto found = std::ranges::find(words_, name);
    if (found == words_.end()) return std::nullopt;
    if (found + 1 == words_.end())
      throw Error(ErrorCode::kInvalidArgument, "{} needs a value", name);
    const std::string_view value = found[1];
    words_.erase(found, found + 2);
    return value;
  }

  std::optional<int> count(std::string_view name) {
    const auto given = text(name);
    if (!given) return std::nullopt;
    int value = 0;
    const char* end = std::to_address(given->end());
    if (std::from_chars(std::to_address(given->begin()), end, value).ptr != end || value < 1) {
      throw Error(ErrorCode::kInvalidArgument, "{} needs a positive number, not '{}'", name,
                  *given);
    }
    return value;
  }

  void finish() const {
    if (!words_.empty()) throw Error(ErrorCode::kInvalidArgument, "unknown option {}", words_[0]);
  }

 private:
  std::vector<std::string_view> words_;
};

/// The exit code of `body`, which reports a fault by throwing.
inline int run_main(int argc, char** argv, std::string_view usage, void (*body)(Options&)) {
  try {
    Options options(argc, argv);
    if (options.flag("--help")) {
      fmt::print("usage: {}\n", usage);
    } else {
      body(options);
    }
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\nusage: {}\n", error.what(), usage);
    return 1;
  }
}

}  // namespace minnow::bench
