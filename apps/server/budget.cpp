#include "server/budget.h"

#include "server/mailbox.h"

namespace minnow::server {

Budget::Share Budget::take(int64_t amount, Exchange& exchange, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  while (left_ < amount && Clock::now() < deadline) {
    exchange.check_wanted();
    given_back_.wait_until(lock, after(kClientCheckSeconds));
  }
  left_ -= amount;
  return {this, [amount](Budget* budget) {
            const std::scoped_lock relock(budget->mutex_);
            budget->left_ += amount;
            budget->given_back_.notify_all();
          }};
}

}  // namespace minnow::server
