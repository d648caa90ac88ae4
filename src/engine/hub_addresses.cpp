#include "engine/hub_addresses.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"
#include "hub/hub.h"

namespace minnow::engine {
namespace {

using AddressParts = std::span<const std::string>;

/// The host, and then each part of the path, decoded.
std::vector<std::string> parts_of_address(std::string_view text) {
  text = text.substr(0, text.find_first_of("?#"));
  if (const size_t end = text.find("://"); end != std::string_view::npos) {
    text.remove_prefix(end + 3);
  }
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find('/'), text.size());
    if (end > 0) parts.push_back(percent_decoded(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

bool is_host_of(const char* endpoint_variable, const std::string& host) {
  const std::vector<std::string> parts =
      parts_of_address(environment(endpoint_variable).value_or(""));
  return !parts.empty() && lower_case(parts[0]) == host;
}

std::optional<hub::Service> service_at(std::string host) {
  host = lower_case(host);
  if (is_host_of("MODELSCOPE_ENDPOINT", host)) return hub::Service::kModelScope;
  if (is_host_of("HF_ENDPOINT", host)) return hub::Service::kHuggingFace;
  if (host.starts_with("www.")) host.erase(0, 4);
  if (is_among(host, " modelscope.cn modelscope.ai ")) return hub::Service::kModelScope;
  if (is_among(host, " huggingface.co hf.co hf-mirror.com ")) return hub::Service::kHuggingFace;
  return std::nullopt;
}

/// What the parts after owner/name add to the name: a revision, and a GGUF file.
std::string choice_in(AddressParts parts, std::string_view usual_revision) {
  if (parts.size() > 1 && parts[0] == "file" && parts[1] == "view") parts = parts.subspan(1);
  if (parts.size() < 2 || !is_among(parts[0], " tree blob resolve raw commit view ")) return {};
  std::string choice = parts[1] == usual_revision ? "" : "@" + parts[1];
  if (parts.back().ends_with(".gguf")) return choice + ":" + parts.back();
  if (parts.size() > (parts[0] == "tree" ? 2 : 3)) {
    throw Error(ErrorCode::kInvalidArgument,
                "it leads into the folder {}; give the address of the whole model", parts[2]);
  }
  return choice;
}

std::string name_at(hub::Service service, AddressParts path) {
  const bool is_modelscope = service == hub::Service::kModelScope;
  if (!path.empty() && path[0] == "models") path = path.subspan(1);
  if (path.size() < 2 || is_among(path[0], " datasets spaces studios collections papers docs ")) {
    throw Error(ErrorCode::kInvalidArgument, "this is not the address of a model");
  }
  std::string name = path[1];
  if (name.ends_with(".git")) name.erase(name.rfind('.'));
  return fmt::format("{}{}/{}{}", hub::name_prefix(service), path[0], name,
                     choice_in(path.subspan(2), is_modelscope ? "master" : "main"));
}

}  // namespace

std::optional<std::string> name_in_address(std::string_view text) {
  text = trimmed(text);
  std::vector<std::string> parts = parts_of_address(text);
  if (text.starts_with("hf://")) parts.insert(parts.begin(), "hf.co");
  const auto service = parts.empty() || text.starts_with('/') ? std::nullopt : service_at(parts[0]);
  try {
    if (service) return name_at(*service, AddressParts(parts).subspan(1));
    if (!text.starts_with("http://") && !text.starts_with("https://")) return std::nullopt;
    throw Error(ErrorCode::kInvalidArgument,
                "Minnow fetches only from Hugging Face, from the mirror in HF_ENDPOINT and from "
                "ModelScope; download the model yourself, and give its path");
  } catch (const Error& error) {
    throw error.within(text);
  }
}

}  // namespace minnow::engine
