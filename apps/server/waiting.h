#pragma once

#include "base/cancel.h"

namespace minnow::server {

/// How often a request that waits looks whether its client is still there.
constexpr double kClientCheckSeconds = 0.05;

/// Stops the work when the request ends, however it does.
class CancelOnExit {
 public:
  explicit CancelOnExit(CancelToken& token) : token_(token) {}
  ~CancelOnExit() { token_.cancel(); }
  CancelOnExit(const CancelOnExit&) = delete;
  CancelOnExit& operator=(const CancelOnExit&) = delete;

 private:
  CancelToken& token_;
};

}  // namespace minnow::server
