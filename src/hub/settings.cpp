#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/files.h"
#include "hub/hub.h"

namespace minnow::hub {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxTokenFileBytes = 1 << 16;

/// The first of the variables that is set, else empty.
std::string first_of(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment(name)) return *value;
  }
  return {};
}

bool is_on(std::string_view given) {
  const std::string value = lower_case(given);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// `given`, with a leading ~ expanded; if that is empty, `leaf` in `parent`, if there is a parent.
fs::path path_setting(const std::string& given, const fs::path& parent, std::string_view leaf) {
  if (given.empty()) return parent.empty() ? parent : parent / leaf;
  return with_home_expanded(given);
}

std::string read_token(const fs::path& home) {
  std::string token(trimmed(first_of({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  if (!token.empty()) return token;
  try {
    const fs::path file = path_setting(first_of({"HF_TOKEN_PATH"}), home, "token");
    return std::string(trimmed(read_text_file(file, kMaxTokenFileBytes)));
  } catch (const Error&) {
    return {};  // Public models need none, and the message for the others says how to give one.
  }
}

void read_seconds(const char* name, double& seconds) {
  const double given = std::strtod(first_of({name}).c_str(), nullptr);
  if (given > 0) seconds = given;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  const fs::path home = path_setting(first_of({"HF_HOME"}), user_cache_dir(), "huggingface");
  settings.cache = path_setting(first_of({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}), home, "hub");
  if (const auto endpoint = environment("HF_ENDPOINT")) settings.endpoint = trimmed(*endpoint);
  // Users of other programs reach ModelScope by making it their endpoint.
  const bool is_modelscope =
      lower_case(settings.endpoint).find("modelscope.") != std::string::npos ||
      settings.endpoint == first_of({"MODELSCOPE_ENDPOINT"});
  if (!is_modelscope && !is_on(first_of({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
    settings.token = read_token(home);
  }
  settings.ca_file = first_of({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"});
  settings.ca_folder = first_of({"SSL_CERT_DIR"});
  settings.offline = is_on(first_of({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  read_seconds("HF_HUB_ETAG_TIMEOUT", settings.listing_timeout_s);
  read_seconds("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout_s);
  return settings;
}

Settings Settings::for_modelscope() {
  Settings settings = from_environment();
  settings.service = Service::kModelScope;
  settings.token.clear();
  settings.cache = path_setting("", minnow_home(), "modelscope");
  settings.endpoint = trimmed(first_of({"MODELSCOPE_ENDPOINT", "MODELSCOPE_DOMAIN"}));
  if (settings.endpoint.empty()) settings.endpoint = "www.modelscope.cn";
  if (settings.endpoint.find("://") == std::string::npos) settings.endpoint.insert(0, "https://");
  return settings;
}

const char* Settings::endpoint_variable() const {
  return service == Service::kModelScope ? "MODELSCOPE_ENDPOINT" : "HF_ENDPOINT";
}

const char* Settings::cache_variable() const {
  return service == Service::kModelScope ? "MINNOW_HOME" : "HF_HOME";
}

}  // namespace minnow::hub
