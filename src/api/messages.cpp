#include "api/messages.h"

#include <system_error>

#include "api/picture_files.h"
#include "base/ascii.h"
#include "base/files.h"
#include "base/json.h"
#include "image/data_url.h"

namespace minnow::api {
namespace {

namespace fs = std::filesystem;

bool is_image_part(const Json& part) {
  if (!part.is_object()) return false;
  if (!part.contains("type")) return part.contains("image_url") || part.contains("image");
  return part["type"] == "image_url" || part["type"] == "input_image" || part["type"] == "image";
}

template <typename Node>
Node& location_in(Node& part) {
  for (const char* key : {"image_url", "image", "url", "path"}) {
    if (!part.contains(key)) continue;
    Node& value = part[key].contains("url") ? part[key]["url"] : part[key];
    if (value.is_string() || value.is_number_unsigned()) return value;
  }
  throw Error(ErrorCode::kInvalidArgument, "an image part needs a string in image_url.url");
}

/// Calls `visit` with the string or the index that locates each picture, in order. Faults in the
/// rest of the messages are left for the template to report.
template <typename Node, typename Visit>
void for_each_picture(Node& messages, const Visit& visit) {
  if (!messages.is_array()) return;
  for (size_t m = 0; m < messages.size(); ++m) {
    if (!messages[m].contains("content") || !messages[m]["content"].is_array()) continue;
    Node& parts = messages[m]["content"];
    for (size_t p = 0; p < parts.size(); ++p) {
      try {
        if (is_image_part(parts[p])) visit(location_in(parts[p]));
      } catch (const Error& error) {
        throw error.within(fmt::format("messages[{}].content[{}]", m, p));
      }
    }
  }
}

fs::path picture_path(std::string_view location, const fs::path& folder) {
  constexpr std::string_view kFileScheme = "file://";
  if (location.starts_with(kFileScheme)) {
    return percent_decoded(location.substr(kFileScheme.size()));
  }
  if (location.find("://") != std::string_view::npos) {
    throw Error(ErrorCode::kInvalidArgument,
                "pictures are not fetched from the network; download it and give its path");
  }
  std::error_code ignored;
  const bool elsewhere = !fs::exists(folder / location, ignored) && fs::exists(location, ignored);
  return elsewhere ? fs::path(location) : folder / location;
}

}  // namespace

std::string image_file_url(const fs::path& path) {
  const std::string bytes = read_file(path, image::kMaxFileBytes);
  (void)decode_picture(bytes, path.string());
  return image::make_data_url(image::media_type(image::format_of(bytes).value()), bytes);
}

Json user_message(std::string_view text, std::span<const std::string> image_urls) {
  if (image_urls.empty()) return {{"role", "user"}, {"content", text}};
  Json parts = Json::array();
  for (const std::string& url : image_urls) {
    parts.push_back({{"type", "image_url"}, {"image_url", {{"url", url}}}});
  }
  if (!text.empty()) parts.push_back({{"type", "text"}, {"text", text}});
  return {{"role", "user"}, {"content", std::move(parts)}};
}

void embed_image_files(Json& messages, const fs::path& folder) {
  for_each_picture(messages, [&](Json& location) {
    if (!location.is_string()) return;
    const auto& text = location.get_ref<const std::string&>();
    if (!image::is_data_url(text)) location = image_file_url(picture_path(text, folder));
  });
}

llm::Prompt PromptMaker::make(const llm::Model& model, const OutputPlan& plan, Json messages,
                              llm::Chat chat,
                              std::span<const std::shared_ptr<const image::Image>> pixels) {
  chat.tools = plan.adapt(messages);
  chat.messages = &messages;
  decltype(decoded_) used;
  int64_t area = 0;
  for_each_picture(*chat.messages, [&](const Json& location) {
    if (!location.is_string()) {
      if (location.get<size_t>() >= pixels.size()) {
        throw Error(ErrorCode::kInvalidArgument, "there is no picture {}: {} were given as pixels",
                    location.get<size_t>(), pixels.size());
      }
      return chat.images.push_back(pixels[location.get<size_t>()]);
    }
    const auto& url = location.get_ref<const std::string&>();
    const ContentId key = ContentHasher().add(url).finish();
    auto& picture = decoded_[key];
    if (!picture) {
      picture = std::make_shared<const image::Image>(
          decode_picture(image::data_url_bytes(url), "data: URL"));
    }
    area += int64_t{picture->width} * picture->height;
    if (area > max_pixels_) {
      throw Error(ErrorCode::kInvalidArgument, "the pictures have more than {} pixels in all",
                  max_pixels_);
    }
    chat.images.push_back(used[key] = picture);
  });
  decoded_ = std::move(used);
  return llm::chat_prompt(model, chat);
}

}  // namespace minnow::api
