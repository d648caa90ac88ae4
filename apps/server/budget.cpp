#include "server/budget.h"

#include "base/stopwatch.h"
#include "server/waiting.h"

namespace minnow::server {

Budget::Share Budget::take(int64_t amount, Exchange& exchange, std::optional<double> patience) {
  std::unique_lock lock(mutex_);
  for (Stopwatch stalled; left_ < amount && (!patience || stalled.seconds() < *patience);) {
    exchange.check_wanted();
    if (given_back_.wait_until(lock, after(kClientCheckSeconds)) == std::cv_status::no_timeout) {
      stalled = {};
    }
  }
  left_ -= amount;
  return {this, [amount](Budget* budget) {
            const std::scoped_lock relock(budget->mutex_);
            budget->left_ += amount;
            budget->given_back_.notify_all();
          }};
}

}  // namespace minnow::server
