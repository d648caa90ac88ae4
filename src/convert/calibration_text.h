#pragma once

#include <array>
#include <span>
#include <string_view>

// The built-in calibration text, written for this purpose. Its facts do not matter; its variety of
// subject, register, script and layout does.

namespace minnow::convert {

/// The user's turn, then the assistant's, twice.
using CalibrationChat = std::array<std::string_view, 4>;

[[nodiscard]] std::span<const std::string_view> calibration_documents();
[[nodiscard]] std::span<const CalibrationChat> calibration_chats();

}  // namespace minnow::convert
