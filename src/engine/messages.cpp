#include "engine/messages.h"

#include <system_error>
#include <utility>

#include "base/ascii.h"
#include "base/files.h"
#include "base/function_ref.h"
#include "base/json.h"
#include "engine/image_files.h"
#include "image/data_url.h"
#include "llm/model.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

Json& location_in(Json& part) {
  for (const char* key : {"image_url", "image", "url", "path"}) {
    if (!part.contains(key)) continue;
    Json& value = part[key].contains("url") ? part[key]["url"] : part[key];
    if (value.is_string() || value.is_number_unsigned()) return value;
  }
  throw Error(ErrorCode::kInvalidArgument, "an image part needs a string in image_url.url");
}

void at_place(std::string_view place, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

/// Calls `visit` with the string or the index that locates each picture, and its place, in order.
/// Faults in the rest of the messages are left for the template to report.
template <typename Visit>
void for_each_picture(Json& messages, const Visit& visit) {
  if (!messages.is_array()) return;
  for (size_t m = 0; m < messages.size(); ++m) {
    if (ChatMessage(messages[m]).parts().empty()) continue;
    Json& parts = messages[m]["content"];
    for (size_t p = 0; p < parts.size(); ++p) {
      if (text::MessagePart(parts[p]).kind() != text::MessagePart::Kind::kImage) continue;
      const std::string place = fmt::format("messages[{}].content[{}]", m, p);
      at_place(place, [&] { visit(location_in(parts[p]), place); });
    }
  }
}

fs::path picture_path(std::string_view location, const fs::path& folder) {
  constexpr std::string_view kFileScheme = "file://";
  if (location.starts_with(kFileScheme)) {
    const std::string path = percent_decoded(location.substr(kFileScheme.size()));
    // As in file:///C:/photo.jpg.
    const bool has_drive = path.starts_with('/') && fs::path(path.substr(1)).has_root_name();
    return path.substr(has_drive ? 1 : 0);
  }
  if (location.find("://") != std::string_view::npos) {
    throw Error(ErrorCode::kInvalidArgument,
                "pictures are not fetched from the network; download it and give its path");
  }
  // Joined to a folder, the path of a Windows share would get that folder's drive.
  if (fs::path(location).has_root_directory()) return location;
  std::error_code ignored;
  const bool elsewhere = !fs::exists(folder / location, ignored) && fs::exists(location, ignored);
  return elsewhere ? fs::path(location) : folder / location;
}

constexpr std::string_view kUrlName = "data: URL";
constexpr int64_t kDecodedPerKeptPixel = 16;

/// How the model will first scale a picture, unless that makes it larger.
image::Scaling scaling_to_keep(const llm::Model& model, image::Size size) {
  const image::Scaling fitted = model.vision().scaling(size);
  return fitted.size.area() < size.area() ? fitted : image::Scaling{size};
}

void check_total_pixels(int64_t total, int64_t limit, std::string_view when) {
  if (total <= limit) return;
  throw Error(ErrorCode::kInvalidArgument, "the pictures have more than {} pixels in all{}", limit,
              when);
}

}  // namespace

std::string image_file_url(const fs::path& path) {
  const std::string bytes = read_file(path, image::kMaxFileBytes);
  return image::make_data_url(verified_picture_type(bytes, path.string()), bytes);
}

Json user_message(std::string_view text, std::span<const std::string> image_urls) {
  if (image_urls.empty()) return make_message(Role::kUser, text);
  Json parts = Json::array();
  for (const std::string& url : image_urls) {
    parts.push_back({{"type", "image_url"}, {"image_url", {{"url", url}}}});
  }
  if (!text.empty()) parts.push_back({{"type", "text"}, {"text", text}});
  return make_message(Role::kUser, std::move(parts));
}

void embed_image_files(Json& messages, const fs::path& folder) {
  for_each_picture(messages, [&](Json& location, const std::string& /*place*/) {
    if (!location.is_string()) return;
    const auto& text = location.get_ref<const std::string&>();
    if (!image::is_data_url(text)) location = image_file_url(picture_path(text, folder));
  });
}

void remove_picture_metadata(Json& messages) {
  for_each_picture(messages, [](Json& location, const std::string& /*place*/) {
    if (!location.is_string() || !image::is_data_url(location.get_ref<const std::string&>()))
      return;
    const auto [format, bytes] = picture_without_metadata(
        image::data_url_bytes(location.get_ref<const std::string&>()), kUrlName);
    location = image::make_data_url(image::media_type(format), bytes);
  });
}

Messages::Messages(Json list, std::span<const Pixels> pixels, std::string file)
    : json(std::move(list)), source(std::move(file)) {
  const auto take = [&](Json& location, const std::string& place) {
    if (location.is_string()) {
      pictures.push_back({place, std::exchange(location.get_ref<std::string&>(), {})});
      return;
    }
    const auto index = location.get<size_t>();
    if (index >= pixels.size()) {
      throw Error(ErrorCode::kInvalidArgument, "there is no picture {}: {} were given as pixels",
                  index, pixels.size());
    }
    pictures.push_back({place, pixels[index]});
  };
  if (source.empty()) {
    for_each_picture(json, take);
  } else {
    at_place(source, [&] { for_each_picture(json, take); });
  }
}

// Every header is read before any pixel, so that a refusal is quick.
std::vector<Pixels> PictureDecoder::decode(const llm::Model& model,
                                           std::vector<MessagePicture> pictures,
                                           int64_t max_pixels) {
  std::vector<std::pair<ContentId, image::Scaling>> wanted;  // For each URL.
  int64_t original_area = 0;
  int64_t kept_area = 0;
  const auto measure = [&](const std::string& url) {
    const ContentId id = ContentHasher().add(url).finish();
    const image::Size size = decoded_.contains(id)
                                 ? decoded_[id]->original_size()
                                 : measure_picture(image::data_url_bytes(url), kUrlName);
    wanted.emplace_back(id, scaling_to_keep(model, size));
    original_area += size.area();
    kept_area += wanted.back().second.size.area();
    check_total_pixels(kept_area, max_pixels, ", once they are scaled for the model");
    check_total_pixels(original_area, max_pixels * kDecodedPerKeptPixel, "");
  };
  for (const MessagePicture& picture : pictures) {
    const auto* url = std::get_if<std::string>(&picture.content);
    if (url != nullptr) at_place(picture.place, [&] { measure(*url); });
  }

  decltype(decoded_) used;
  auto next = wanted.begin();
  const auto pixels_of = [&](const std::string& url) {
    const auto& [id, scaling] = *next++;
    Pixels& pixels = used[id];
    if (!pixels && decoded_.contains(id)) pixels = decoded_[id];
    if (!pixels || image::Size{pixels->width, pixels->height} != scaling.size) {
      pixels = std::make_shared<const image::Image>(
          decode_picture(image::data_url_bytes(url), kUrlName, scaling));
    }
    return pixels;
  };
  std::vector<Pixels> all;
  for (MessagePicture& picture : pictures) {
    const auto* url = std::get_if<std::string>(&picture.content);
    if (url != nullptr) at_place(picture.place, [&] { picture.content = pixels_of(*url); });
    all.push_back(std::get<Pixels>(picture.content));
  }
  decoded_ = std::move(used);
  return all;
}

}  // namespace minnow::engine
