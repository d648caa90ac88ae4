// What Minnow writes for itself: saved chats, profiles, resume files and packed weights.

#include <algorithm>
#include <cstring>

#include "backends/cpu/linear/weight_cache.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "base/utf8.h"
#include "cli/chat/chat_file.h"
#include "diffusion/resume_file.h"
#include "engine/messages.h"
#include "fuzz/targets.h"
#include "text/chat_template.h"
#include "text/output/tool_call_history.h"
#include "text/prompt_keys.h"
#include "tune/profile.h"

namespace minnow::fuzz {
namespace {

namespace fs = std::filesystem;

/// Whether reading the chat might open a file in a folder that is not the fuzzer's.
bool may_name_a_folder(const Json& value) {
  if (value.is_structured()) return std::ranges::any_of(value, may_name_a_folder);
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  return !text.starts_with("data:") && text.find('/') != std::string::npos;
}

std::string with_checksum(std::string_view bytes) {
  const uint64_t hash = hash_text(bytes);
  return std::string(bytes).append(reinterpret_cast<const char*>(&hash), sizeof hash);
}

void check_profile(std::string_view text) {
  const tune::Profile profile = tune::parse_profile(parse_json(text, "the profile"));
  must_succeed(
      [&] { MINNOW_ASSERT(tune::parse_profile(to_json(profile)).choices == profile.choices); });
}

void check_resume_file(const std::string& bytes) {
  const auto point = diffusion::ResumePoint::load(scratch_file("render.resume", bytes));
  must_succeed([&] {
    point.save(scratch() / "again.resume");
    const auto again = diffusion::ResumePoint::load(scratch() / "again.resume");
    again.require_settings(point.settings);
    MINNOW_ASSERT(again.steps_done == point.steps_done &&
                  again.pictures_done == point.pictures_done);
    MINNOW_ASSERT(std::ranges::equal(std::as_bytes(std::span(again.latents)),
                                     std::as_bytes(std::span(point.latents))));
  });
}

/// One small matrix, and the file that it is packed into.
class PackedMatrix {
 public:
  PackedMatrix() {
    (void)load();
    for (const auto& entry : fs::directory_iterator(scratch() / "packed")) {
      if (entry.path().extension() == ".packed") path_ = entry.path();
    }
    whole_ = read_file(path_);
  }

  /// However the file is damaged, loading gives the right bytes. If `sources` are given, the
  /// footer's own checksum is made to agree, so that what it guards gets read.
  void check(std::string_view flips, std::string sources, std::string_view stamp) const {
    constexpr size_t kFooterBytes = 48;
    std::string file = whole_;
    for (size_t i = 0; i < std::min(flips.size(), file.size()); ++i) file.rbegin()[i] ^= flips[i];
    if (!sources.empty()) {
      std::ranges::replace(sources, '/', '_');  // So that it names nothing in another folder.
      const std::string footer = file.substr(file.size() - kFooterBytes + sizeof(uint64_t));
      const uint64_t checksum = hash_text(footer, hash_text(sources));
      file.resize(plan_.size());
      file.append(sources).append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
      file += footer;
    }
    scratch_file("packed/" + path_.filename().string(), file);
    scratch_file("packed/" + path_.stem().string() + ".stamp", stamp);
    scratch_file("packed/0123456789abcdef.packed", file);  // Another model's, to be swept.
    MINNOW_ASSERT(std::memcmp(load().get(), whole_.data(), plan_.size()) == 0);
  }

 private:
  [[nodiscard]] std::shared_ptr<const std::byte> load() const {
    ThreadPool pool(1);
    cpu::PackingPlan plan = plan_;
    return cpu::load_packed(plan, scratch() / "packed", pool, {});
  }

  const Matrix matrix_{"weights", 4, 4, Storage::kF32,
                       Bytes(MappedFile::open(scratch_file("weights", std::string(64, '<'))))};
  const cpu::PackingPlan plan_{std::array{&matrix_}};
  fs::path path_;
  std::string whole_;
};

}  // namespace

void fuzz_saved_chats(const Parts& parts) {
  const std::string text = decode_text(std::string(parts[0]));
  MINNOW_ASSERT(is_valid_utf8(text));
  if (may_name_a_folder(parse_json(text, "the chat"))) return;
  const fs::path path = scratch() / "chat.json";
  const cli::SavedChat chat = cli::parse_chat(text, path, {});
  Json messages = chat.messages;
  // A picture that cannot be read is refused here, as a chat would have refused it on loading.
  Json stored = messages;
  engine::remove_picture_metadata(stored);
  must_succeed([&] {
    cli::save_chat(path, chat);
    const cli::SavedChat again = cli::read_chat(path, {});
    MINNOW_ASSERT(again.messages == stored && again.settings == chat.settings);
  });
  static const auto chat_ml =
      text::ChatTemplate::from_jinja(text::template_from_prompt_keys(Json::object()), "", "");
  (void)is_accepted([&] { (void)chat_ml.render(messages); });
  cli::set_system_message(messages, "Be brief.");
  text::separate_calls(messages);
  text::write_calls_as_text(messages);
  text::describe_tools(messages, Json::array(), "");
  (void)chat_ml.render(messages);
}

void fuzz_caches(const Parts& parts) {
  if (parts[0] == "profile") return check_profile(parts[1]);
  if (parts[0] == "resume") {
    (void)is_accepted([&] { check_resume_file(std::string(parts[1])); });
    return check_resume_file(with_checksum(parts[1]));
  }
  if (parts[0] != "packed") return;
  must_succeed([&] {
    static const PackedMatrix packed;
    packed.check(parts[1], std::string(parts[2]), parts[3]);
  });
}

}  // namespace minnow::fuzz
