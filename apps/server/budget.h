#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "server/http.h"

namespace minnow::server {

/// An amount that requests take shares of, waiting while there is too little left.
class Budget {
 public:
  /// Given back when it ends.
  using Share = std::unique_ptr<Budget, std::function<void(Budget*)>>;

  explicit Budget(int64_t capacity) : left_(capacity) {}

  /// It overdraws once no share has been given back for `patience` seconds. While it waits, it
  /// throws as Exchange::check_wanted() does.
  [[nodiscard]] Share take(int64_t amount, Exchange& exchange, std::optional<double> patience = {});

 private:
  std::mutex mutex_;
  std::condition_variable given_back_;
  int64_t left_;
};

}  // namespace minnow::server
