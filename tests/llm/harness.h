#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "llm/conversation.h"
#include "load/mnn_bundle/bundle_source.h"
#include "support/fixtures.h"

namespace minnow::llm {

using load::Bundle;

/// The folder of a tiny bundle, "llama" or "qwen3_5", which is written once. Do not change it.
const std::filesystem::path& tiny_bundle(const std::string& family);

/// A bundle with only these keys, given as JSON.
Bundle bundle_of(const std::string& keys, const Monitor& monitor = {});

/// The settings that come of running `bundle` with these flags and this profile.
Settings settings_of(const Bundle& bundle, const Overrides& flags = {},
                     const Overrides& profile = {}, const Monitor& monitor = {});

/// `patch` is JSON to merge into the bundle's keys. There is one thread unless `flags` has more.
std::shared_ptr<const Model> load(const std::filesystem::path& folder, const Overrides& flags = {},
                                  const std::string& patch = "{}");

/// Qwen3.5 gets a template that drops the reasoning of earlier turns, as the real one does.
std::shared_ptr<const Model> tiny_model(const std::string& family, const Overrides& flags = {});

/// Merges the JSON `patch` into a file.
void patch_file(const std::filesystem::path& path, const std::string& patch);

/// Ordinary tokens that depend on `seed`.
std::vector<TokenId> some_ids(int64_t count, uint32_t seed = 1);

struct Message {
  std::string role;
  std::string text;
  std::vector<std::shared_ptr<const image::Image>> images;
};

Prompt prompt_of(const Model& model, const std::vector<Message>& messages,
                 std::optional<bool> thinking = {});

/// Greedy, and going on past end tokens.
ReplyOptions greedy(int64_t tokens);

/// A reply with all that was streamed on the way.
struct Recorded {
  Reply reply;
  std::vector<float> logits;
  std::vector<std::string> pieces;  // Of the answer.
};

/// Makes `options` stream into `recorded`.
ReplyOptions recording(Recorded& recorded, ReplyOptions options);
Recorded record(Conversation& conversation, const Prompt& prompt, const ReplyOptions& options,
                const Monitor& monitor = {});
/// With nothing cached, and no checkpoints or drafts.
Recorded cold(const std::shared_ptr<const Model>& model, const Prompt& prompt,
              const ReplyOptions& options);

/// The same tokens, text and ending, and logits with the same bits.
testing::AssertionResult identical(const Recorded& found, const Recorded& wanted);

/// Collects what a Monitor is warned of.
struct Warnings {
  std::vector<std::string> all;
  Monitor monitor{.on_warning = [this](std::string_view text) { all.emplace_back(text); }};

  [[nodiscard]] testing::AssertionResult have(std::string_view part) const;
};

/// For tests that hold for attention and for recurrent state alike; the parameter is the family.
class EachFamily : public testing::TestWithParam<std::string> {};

}  // namespace minnow::llm
