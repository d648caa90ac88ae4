#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace minnow::engine {

/// Why a request cannot be served through no fault of its own. A bad request throws Error instead.
struct Unavailable : std::runtime_error {
  enum class Cause : uint8_t {
    kQueueFull,
    kStopping,
    kForNow,       // Memory is short, or the model's files are being changed.
    kBrokenModel,  // Trying again will not help.
  };

  Unavailable(Cause cause, const std::string& message)
      : std::runtime_error(message), cause(cause) {}

  Cause cause;
};

}  // namespace minnow::engine
