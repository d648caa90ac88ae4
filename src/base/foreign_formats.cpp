#include "base/foreign_formats.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/ascii.h"

namespace minnow {
namespace {

constexpr std::string_view kPickled = "a pickled PyTorch checkpoint";
constexpr std::string_view kLiteRt = "a LiteRT (TensorFlow Lite) model";

constexpr auto kFormatsByEnding = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".ggml", "a GGML file"},
    {".llamafile", "a llamafile"},
    {".onnx", "an ONNX model"},
    {".pt", kPickled},
    {".pth", kPickled},
    {".ckpt", kPickled},
    {".pte", "an ExecuTorch program"},
    {".tflite", kLiteRt},
    {".litertlm", kLiteRt},
    {".task", kLiteRt},
    {".h5", "a Keras model"},
    {".keras", "a Keras model"},
    {".msgpack", "a Flax checkpoint"},
    {".mlmodel", "a Core ML model"},
    {"openvino_model.bin", "an OpenVINO model"},
});

}  // namespace

std::string_view foreign_format_by_name(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower.find("pytorch_model") != std::string::npos && lower.ends_with(".bin")) return kPickled;
  const auto* found = std::ranges::find_if(
      kFormatsByEnding, [&](const auto& format) { return lower.ends_with(format.first); });
  return found == kFormatsByEnding.end() ? "" : found->second;
}

}  // namespace minnow
