#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "image/codecs/codecs.h"
#include "image/file_kind.h"
#include "image/image.h"

// The codecs, for callers that are built with or without them. Without, each throws kUnsupported.

namespace minnow::engine {

[[nodiscard]] image::Image decode_picture(std::string_view bytes, std::string_view name);
[[nodiscard]] image::Image decode_picture(std::string_view bytes, std::string_view name,
                                          image::Scaling scaling);
[[nodiscard]] image::Image decode_picture_with_alpha(std::string_view bytes, std::string_view name,
                                                     image::Scaling scaling);
[[nodiscard]] image::Size measure_picture(std::string_view bytes, std::string_view name);
[[nodiscard]] std::string_view verified_picture_type(std::string_view bytes, std::string_view name);
[[nodiscard]] image::EncodedPicture picture_without_metadata(std::string_view bytes,
                                                             std::string_view name);

[[nodiscard]] std::string encode_picture(const image::Image& picture, image::Format format,
                                         const image::EncodeOptions& options = {});

/// For refusing a render before it starts.
void require_picture_encoder();

/// By the extension. Throws kInvalidArgument for one that names no format.
[[nodiscard]] image::Format picture_format(const std::filesystem::path& path);

void save_picture(const std::filesystem::path& path, const image::Image& picture,
                  const image::EncodeOptions& options = {});

}  // namespace minnow::engine
