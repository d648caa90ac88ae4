#pragma once

#include <array>
#include <cstdint>

namespace minnow::vision {

/// How the bytes of a picture become the values that a tower takes, for red, green and blue.
struct PixelScale {
  std::array<float, 3> mean{};
  std::array<float, 3> scale{};

  [[nodiscard]] float value(uint8_t byte, int channel) const {
    return (static_cast<float>(byte) - mean[channel]) * scale[channel];
  }
};

}  // namespace minnow::vision
