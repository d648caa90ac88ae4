#include "base/foreign_formats.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace minnow {
namespace {

constexpr std::string_view kGguf = "a GGUF file, the format of llama.cpp";
constexpr std::string_view kPickled = "a pickled PyTorch checkpoint";
constexpr std::string_view kLiteRt = "a LiteRT (TensorFlow Lite) model";

constexpr auto kFormatsByEnding = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".gguf", kGguf},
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

bool begins_with(const std::filesystem::path& path, std::string_view signature) {
  try {
    std::string start(signature.size(), '\0');
    MappedFile::open(path)->read(0, std::as_writable_bytes(std::span(start)));
    return start == signature;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string_view foreign_format_by_name(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower.find("pytorch_model") != std::string::npos && lower.ends_with(".bin")) return kPickled;
  const auto* found = std::ranges::find_if(
      kFormatsByEnding, [&](const auto& format) { return lower.ends_with(format.first); });
  return found == kFormatsByEnding.end() ? "" : found->second;
}

std::string_view foreign_format_of(const std::filesystem::path& file) {
  // Ollama keeps GGUF files under their hashes.
  return begins_with(file, "GGUF") ? kGguf : foreign_format_by_name(file.filename().string());
}

}  // namespace minnow
