#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "engine/structured.h"
#include "llm/prompt.h"

// OpenAI-style messages whose pictures travel inside them, as data: URLs.
//
// An image part has the type `image_url`, `input_image` or `image`. Its picture is under
// `image_url.url`, `image_url`, `image`, `url` or `path`; or `image` is the index of pixels given
// beside the messages.

namespace minnow::engine {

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

/// Makes prompts from chats. Pictures are scaled for the model as they are decoded. It keeps the
/// latest chat's pictures, so that the next turn need not decode them again. One thread at a time
/// may use it.
class PromptMaker {
 public:
  /// A chat is refused if its pictures, once scaled, have more pixels than this in all, which
  /// bounds the memory; or 16 times as many before that, which bounds the time.
  explicit PromptMaker(int64_t max_pixels = int64_t{1} << 48) : max_pixels_(max_pixels) {}

  /// Renders `messages` as `plan` adapts them. The chat's messages, tools and images come from
  /// those two, and the rest from `chat`. It opens no file and fetches nothing: a picture that is
  /// neither a data: URL nor in `pixels` throws kInvalidArgument, naming the part.
  [[nodiscard]] llm::Prompt make(const llm::Model& model, const OutputPlan& plan, Json messages,
                                 llm::Chat chat = {},
                                 std::span<const std::shared_ptr<const image::Image>> pixels = {});

 private:
  [[nodiscard]] std::vector<std::shared_ptr<const image::Image>> take_pictures(
      const llm::Model& model, Json& messages,
      std::span<const std::shared_ptr<const image::Image>> pixels);

  int64_t max_pixels_;
  std::map<ContentId, std::shared_ptr<const image::Image>> decoded_;  // By URL.
};

}  // namespace minnow::engine
