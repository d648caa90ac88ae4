#include "text/jinja/limits.h"

namespace minnow::text::jinja {
namespace {

thread_local StepBudget* current_budget = nullptr;

}  // namespace

StepBudget::StepBudget(int64_t steps)
    : limit_(steps), outer_(std::exchange(current_budget, this)) {}

StepBudget::~StepBudget() { current_budget = outer_; }

void StepBudget::spend(size_t steps) {
  StepBudget* budget = current_budget;
  if (budget == nullptr) return;
  budget->spent_ += static_cast<int64_t>(steps);
  if (budget->spent_ > budget->limit_) fail("it takes more than {} steps", budget->limit_);
}

DepthGuard::DepthGuard(int& depth, int limit) : depth_(depth) {
  if (depth_ >= limit) fail("it nests more than {} levels deep", limit);
  ++depth_;
}

}  // namespace minnow::text::jinja
