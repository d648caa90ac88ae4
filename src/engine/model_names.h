#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/error.h"

// The ways in which users name a hub's model. Each leads to a full name, which is
// `[modelscope:]owner/name` with any revision or choice of file after it:
//
//   smollm2-135m-instruct                              HuggingFaceTB/SmolLM2-135M-Instruct
//   https://huggingface.co/Qwen/Qwen3-4B/tree/v2       Qwen/Qwen3-4B@v2
//   https://modelscope.cn/models/MNN/Qwen3-4B-MNN      modelscope:MNN/Qwen3-4B-MNN
//
// Nothing here uses the network, and an address never decides which host is asked.

namespace minnow::engine {

/// Nothing if `typed` names no hub's model. A name with no owner is that of a cached model, or else
/// of a listed one. Throws kInvalidArgument if several have it, and for an address of anything but
/// a model.
[[nodiscard]] std::optional<std::string> hub_name_of(const std::string& typed);

/// The same, but it is `typed` itself where that is a path that exists, or no name.
[[nodiscard]] std::string full_name(const std::string& typed);

/// A full name with no revision and no choice of file.
[[nodiscard]] std::string repository_of(const std::string& name);

/// To end the refusal of `typed` with: the known models that it may have meant, or how to find one.
[[nodiscard]] std::string advice_on_name(const std::string& typed);

/// The error, with each download's folder in its message replaced by what the user called that
/// model, which is one of `typed`, or else by its name. One about the disk keeps its paths.
[[nodiscard]] Error with_typed_names(const Error& error, std::span<const std::string> typed);

}  // namespace minnow::engine
