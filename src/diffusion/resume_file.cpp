#include "diffusion/resume_file.h"

#include <bit>
#include <cstring>
#include <span>

#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/utf8.h"

namespace minnow::diffusion {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kResumeKind = "minnow-resume ";
constexpr std::string_view kResumeFirstLine = "minnow-resume 1\n";
constexpr size_t kChecksumBytes = sizeof(uint64_t);

std::string checksum_of(std::string_view bytes) {
  const uint64_t hash = hash_text(bytes);
  return {reinterpret_cast<const char*>(&hash), kChecksumBytes};
}

ResumePoint parse_resume_point(std::string_view bytes) {
  const auto fault = [](std::string_view reason) {
    return Error(ErrorCode::kInvalidArgument, "{}", reason);
  };
  if (!bytes.starts_with(kResumeKind)) throw fault("this is not a render's resume file");
  if (!bytes.starts_with(kResumeFirstLine)) throw fault("a later version of Minnow wrote it");
  std::string_view body = bytes.substr(0, bytes.size() - kChecksumBytes);
  const size_t line_end = body.find('\n', kResumeFirstLine.size());
  if (line_end == std::string_view::npos || !bytes.ends_with(checksum_of(body))) {
    throw fault("it is damaged");
  }
  try {
    const Json header = parse_json(
        body.substr(kResumeFirstLine.size(), line_end - kResumeFirstLine.size()), "its header");
    const auto count = [&](const char* key) {
      const Json& value = header.at(key);
      if (!value.is_number_unsigned() || value.get<uint64_t>() > INT32_MAX)
        throw fault("it is damaged");
      return value.get<int>();
    };
    ResumePoint point{header.at("settings").get<std::map<std::string, std::string>>(),
                      count("pictures_done"), count("steps_done")};
    body.remove_prefix(line_end + 1);
    point.latents.resize(body.size() / sizeof(float));
    body.copy(reinterpret_cast<char*>(point.latents.data()), std::span(point.latents).size_bytes());
    return point;
  } catch (const Json::exception&) {
    throw fault("it is damaged");
  }
}

std::string quoted_setting(const std::map<std::string, std::string>& settings,
                           const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "not set" : dump_json(repair_utf8(found->second));
}

}  // namespace

void ResumePoint::save(const std::filesystem::path& path) const {
  std::string bytes(kResumeFirstLine);
  bytes += dump_json(
      {{"settings", settings}, {"pictures_done", pictures_done}, {"steps_done", steps_done}});
  bytes += '\n';
  bytes.append(reinterpret_cast<const char*>(latents.data()), std::span(latents).size_bytes());
  bytes += checksum_of(bytes);
  write_file(path, bytes, FileAccess::kOwnerOnly);
}

ResumePoint ResumePoint::load(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kMaxResumeBytes);
  try {
    return parse_resume_point(bytes);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

void ResumePoint::require_settings(const std::map<std::string, std::string>& wanted) const {
  for (const auto* side : {&settings, &wanted}) {
    for (const auto& [name, value] : *side) {
      const std::string was = quoted_setting(settings, name);
      const std::string is = quoted_setting(wanted, name);
      if (was != is)
        throw Error(ErrorCode::kInvalidArgument, "{} was {} and is now {}", name, was, is);
    }
  }
}

}  // namespace minnow::diffusion
