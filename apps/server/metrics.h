#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace minnow::engine {
class Engine;
}  // namespace minnow::engine

namespace minnow::server {

/// What /metrics reports. Any thread may use it.
class Metrics {
 public:
  /// `route` is one of a fixed few, never a client's own text.
  void count_request(std::string_view route, int status);
  void time_first_token(double seconds);

  /// In Prometheus's text format.
  [[nodiscard]] std::string report(engine::Engine& pool, int renders) const;

 private:
  static constexpr std::array kFirstTokenBounds = {0.05, 0.2, 0.5, 1.0, 2.0, 5.0, 20.0, 120.0};

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> requests_;
  std::array<int64_t, kFirstTokenBounds.size()> first_tokens_within_{};
  int64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace minnow::server
