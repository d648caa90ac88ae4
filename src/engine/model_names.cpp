#include "engine/model_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/ascii.h"
#include "base/spelling.h"
#include "engine/catalogue.h"
#include "engine/downloads.h"
#include "engine/hub_addresses.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelScopePrefix = hub::name_prefix(hub::Service::kModelScope);

size_t prefix_size(std::string_view name) {
  return name.starts_with(kModelScopePrefix) ? kModelScopePrefix.size() : 0;
}

std::string ownerless(const std::string& repository) {
  return lower_case(repository.substr(repository.find('/') + 1));
}

std::vector<std::string> listed_names(bool on_modelscope) {
  std::vector<std::string> names;
  for (const ListedModel& model : catalogue()) {
    names.push_back(on_modelscope ? model.modelscope_name() : std::string(model.name));
  }
  std::erase(names, "");
  return names;
}

std::optional<std::string> with_owner(const std::string& typed) {
  const std::string short_name = repository_of(typed);
  const size_t prefix = prefix_size(typed);
  const std::string wanted = lower_case(short_name.substr(prefix));
  for (std::vector<std::string> names : {cached_repositories(), listed_names(prefix > 0)}) {
    std::erase_if(names, [&](const std::string& name) {
      return ownerless(name) != wanted || prefix_size(name) < prefix;
    });
    if (names.size() > 1) {
      throw Error(ErrorCode::kInvalidArgument, "{} could be {}; give its owner too", short_name,
                  fmt::join(names, " or "));
    }
    if (!names.empty()) return names[0] + typed.substr(short_name.size());
  }
  return std::nullopt;
}

/// The first of `typed` that names the repository, or else the repository's own name.
std::string as_typed(const std::string& repository, std::span<const std::string> typed) {
  const auto names_it = [&](const std::string& word) {
    try {
      return names_download(word) && repository_of(full_name(word)) == repository;
    } catch (const Error&) {
      return false;  // The word is a prompt, or some other argument.
    }
  };
  const auto found = std::ranges::find_if(typed, names_it);
  return found != typed.end() ? *found : repository;
}

}  // namespace

std::string repository_of(const std::string& name) {
  return name.substr(0, name.find_first_of("@:", prefix_size(name)));
}

std::optional<std::string> hub_name_of(const std::string& typed) {
  if (is_hub_name(typed)) return typed;
  std::optional<std::string> name = name_in_address(typed);
  if (!name && repository_of(typed).find('/') == std::string::npos) name = with_owner(typed);
  return name && is_hub_name(*name) ? name : std::nullopt;
}

std::string full_name(const std::string& typed) {
  std::error_code ignored;
  return fs::exists(typed, ignored) ? typed : hub_name_of(typed).value_or(typed);
}

std::string advice_on_name(const std::string& typed) {
  constexpr size_t kMostSuggested = 3;
  constexpr size_t kShortestStart = 4;
  // Without punctuation, Ollama's llama3.2:3b starts as Llama-3.2-3B-Instruct does.
  const auto letters_of = [](std::string text) {
    std::erase_if(text, [](char byte) { return byte == '-' || byte == ':' || byte == '_'; });
    return text;
  };
  const std::string wanted = letters_of(lower_case(typed));
  std::vector<std::string> near;
  for (const std::vector<std::string>& names : {cached_repositories(), listed_names(false)}) {
    for (const std::string& name : names) {
      const std::string known = letters_of(ownerless(name));
      const bool starts_so = wanted.size() >= kShortestStart && known.starts_with(wanted);
      if ((starts_so || is_misspelling(wanted, known)) && near.size() < kMostSuggested &&
          std::ranges::count(near, name) == 0) {
        near.push_back(name);
      }
    }
  }
  if (near.empty()) return "`minnow search` lists some";
  return fmt::format("did you mean {}?", fmt::join(near, " or "));
}

Error with_typed_names(const Error& error, std::span<const std::string> typed) {
  std::string message = error.what();
  if (error.code() == ErrorCode::kIo || message.find("snapshots") == std::string::npos)
    return error;
  for (const auto& [folder, repository] : snapshot_folders()) {
    const std::string path = folder.string();
    size_t at = message.find(path);
    if (at == std::string::npos) continue;
    const std::string name = as_typed(repository, typed);
    for (; at != std::string::npos; at = message.find(path, at + name.size())) {
      message.replace(at, path.size(), name);
    }
    // A download's own errors start with its name already.
    if (const std::string start = repository + ": "; message.starts_with(start + name)) {
      message.erase(0, start.size());
    }
  }
  return {error.code(), "{}", message};
}

}  // namespace minnow::engine
