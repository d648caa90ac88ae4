#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/content_id.h"
#include "base/json.h"
#include "image/data_url.h"
#include "image/image.h"
#include "llm/model.h"
#include "text/message.h"

// OpenAI-style messages whose pictures travel inside them, as data: URLs.
//
// An image part has the type `image_url`, `input_image` or `image`. Its picture is under
// `image_url.url`, `image_url`, `image`, `url` or `path`; or `image` is the index of pixels given
// beside the messages.

namespace minnow::engine {

using text::ChatMessage;
using text::is_system_message;
using text::make_message;
using text::Role;

/// A picture's file as a data: URL. One that cannot be decoded is refused, by name.
[[nodiscard]] std::string image_file_url(const std::filesystem::path& path);

/// A user's message: the pictures, then the text.
[[nodiscard]] Json user_message(std::string_view text, std::span<const std::string> image_urls);

/// Replaces each path or file: URL in an image part by a data: URL. A relative path is looked for
/// in `folder`, then in the working folder. Only for messages that the local user wrote.
void embed_image_files(Json& messages, const std::filesystem::path& folder);

/// Takes the location and all other metadata out of each data: URL's picture, for messages that are
/// to be stored. The pixels stay exactly as they were.
void remove_picture_metadata(Json& messages);

using Pixels = std::shared_ptr<const image::Image>;

/// What one image part shows.
struct MessagePicture {
  std::string place;                          // For errors, such as "messages[1].content[0]".
  std::variant<std::string, Pixels> content;  // A string should be a data: URL.
};

/// A chat with its pictures taken out. The rest stays JSON, since a template may read any key.
struct Messages {
  Messages() = default;
  /// An image part with no picture, or with an index beyond `pixels`, throws kInvalidArgument.
  explicit Messages(Json list, std::span<const Pixels> pixels = {}, std::string file = {});

  Json json = Json::array();  // Its image parts only mark places, so that copies are small.
  std::vector<MessagePicture> pictures;  // One for each of those, in order.
  std::string source;                    // If not empty, the file that errors name.
};

/// Decodes a chat's pictures, scaling them for the model as it does. It keeps the latest chat's, so
/// that the next turn need not decode them again. One thread at a time may use it.
class PictureDecoder {
 public:
  /// It opens no file and fetches nothing: any string but a data: URL throws kInvalidArgument. So
  /// do pictures that, once scaled, have over `max_pixels` in all, which bounds the memory; or 16
  /// times as many before that, which bounds the time.
  [[nodiscard]] std::vector<Pixels> decode(const llm::Model& model,
                                           std::vector<MessagePicture> pictures,
                                           int64_t max_pixels);

 private:
  std::map<ContentId, Pixels> decoded_;  // By URL.
};

}  // namespace minnow::engine
