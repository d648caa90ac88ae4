#include "engine/shortcuts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/decimal.h"
#include "base/json_value.h"
#include "diffusion/side_branches.h"
#include "engine/adapter_files.h"
#include "engine/few_steps.h"

namespace minnow::engine {
namespace {

constexpr ErrorCode kWrongShortcut = ErrorCode::kInvalidArgument;

float checked_strength(double strength) {
  if (std::abs(strength) <= diffusion::kMaxAdapterStrength) return static_cast<float>(strength);
  throw Error(kWrongShortcut, "an adapter's strength must be from -{0} to {0}, not {1}",
              diffusion::kMaxAdapterStrength, strength);
}

AdapterChoice read_adapter_choice(const Json& item) {
  if (item.is_string()) return AdapterChoice::parse(item.get<std::string>());
  const Json* name = find_member(item, "name");
  const Json* strength = find_member(item, "strength");
  if (name == nullptr || !name->is_string() || (strength != nullptr && !strength->is_number()) ||
      item.size() != 1 + item.count("strength")) {
    throw Error(kWrongShortcut,
                "each of 'lora' must be \"NAME\", \"NAME:STRENGTH\", or an object with only a "
                "'name' and a 'strength'");
  }
  AdapterChoice choice{name->get<std::string>()};
  if (strength != nullptr) choice.strength = checked_strength(strength->get<double>());
  return choice;
}

// Clients of other servers send these for a setting that they do not use.
bool means_none(const Json& value) {
  if (!value.is_string()) return value == false || value == 0 || value.empty();
  const auto& word = value.get_ref<const std::string&>();
  return word.empty() || word == "none" || word == "auto";
}

// What a request calls an adapter that was given as `name`: no folder, and no ending.
std::string short_adapter_name(std::string_view name) {
  constexpr std::string_view kEnding = ".safetensors";
  const std::filesystem::path path(name);
  std::string last = (path.has_filename() ? path : path.parent_path()).filename().string();
  if (last.ends_with(kEnding)) last.resize(last.size() - kEnding.size());
  return last;
}

void warn_if_few_step(const std::string& name, const Shortcuts& given, const Monitor& monitor) {
  const auto all = few_step_adapters();
  const auto known = std::ranges::find_if(
      all, [&](const FewStepAdapter& adapter) { return name.starts_with(adapter.repository); });
  if (known == all.end() || !given.sigmas.empty()) return;
  if (given.fast.value_or(0) != 0 && name.starts_with(few_step_adapter(*given.fast).repository)) {
    return;
  }
  monitor.warn(fmt::format("{} was trained for its own noise levels; add {} {}, or give {}", name,
                           given.spelt("fast"), known->steps(), given.spelt("sigmas")));
}

}  // namespace

AdapterChoice AdapterChoice::parse(std::string_view text) {
  AdapterChoice choice{std::string(text)};
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    const std::string_view digits = text.substr(colon + 1);
    const char* end = digits.data() + digits.size();
    double strength = 0;
    const auto [stop, fault] = from_decimal(std::to_address(digits.begin()), end, strength);
    if (fault == std::errc() && stop == end) {
      choice = {std::string(text.substr(0, colon)), checked_strength(strength)};
    }
  }
  if (choice.name.empty()) throw Error(kWrongShortcut, "an adapter's name is empty");
  return choice;
}

void Shortcuts::read_adapters(FunctionRef<const Json*(const char*)> member) {
  if (const Json* lora = member("lora")) {
    adapters.emplace();
    if (!means_none(*lora)) {
      for (const Json& item : lora->is_array() ? *lora : Json::array({*lora})) {
        adapters->push_back(read_adapter_choice(item));
      }
    }
  }
  if (const Json* given = member("fast")) {
    fast = given->is_boolean() ? std::optional(*given == true ? kDefaultFastSteps : 0)
                               : value_as<int>(*given);
    if (!fast) throw Error(kWrongShortcut, "'fast' must be true, false or a number of steps");
  }
}

void Shortcuts::read_request(FunctionRef<const Json*(const char*)> member) {
  read_adapters(member);
  if (const Json* given = member("sigmas"); given != nullptr && !means_none(*given)) {
    const auto is_level = [](const Json& item) { return value_as<float>(item).has_value(); };
    if (!given->is_array() || !std::all_of(given->begin(), given->end(), is_level)) {
      throw Error(kWrongShortcut, "'sigmas' must be a list of numbers");
    }
    set_sigmas(given->get<std::vector<float>>());
  }
  if (const Json* given = member("step_cache")) {
    const std::optional<float> threshold = value_as<float>(*given);
    if (!threshold) throw Error(kWrongShortcut, "'step_cache' must be a number");
    step_cache = *threshold;
  }
  validate();
}

void Shortcuts::set_sigmas(std::vector<float> levels) {
  sigmas = std::move(levels);
  if (sigmas.size() > 1 && sigmas.back() == 0) sigmas.pop_back();
}

std::string Shortcuts::spelt(std::string key) const {
  if (spelling == Spelling::kKeys) return "'" + key + "'";
  std::ranges::replace(key, '_', '-');
  return "--" + key;
}

void Shortcuts::validate() const {
  diffusion::Schedule::as_given(sigmas).validate(spelt("sigmas"));
  if (adapters && std::ssize(*adapters) > diffusion::kMaxAdapters) {
    throw Error(kWrongShortcut, "{} names {} adapters, and the limit is {}", spelt("lora"),
                adapters->size(), diffusion::kMaxAdapters);
  }
  if (!(step_cache >= 0)) {
    throw Error(kWrongShortcut, "{} must be at least 0, not {}", spelt("step_cache"), step_cache);
  }
  const bool is_fast = fast.value_or(0) != 0;
  if (is_fast) std::ignore = few_step_adapter(*fast);
  if (is_fast && step_cache > 0) {
    throw Error(kWrongShortcut, "{} is for the base model: with {}, no step can be spared",
                spelt("step_cache"), spelt("fast"));
  }
  const auto fixed = sigmas.empty() ? fast.value_or(0) : static_cast<int>(sigmas.size());
  if (steps && fixed != 0 && *steps != fixed) {
    throw Error(kWrongShortcut, "{} gives {} steps, but {} is {}; leave that out",
                spelt(sigmas.empty() ? "fast" : "sigmas"), fixed, spelt("steps"), *steps);
  }
}

AdapterShelf::AdapterShelf(const Shortcuts& given, bool offline, const Monitor& monitor)
    : fast_steps_(given.fast.value_or(0)) {
  given.validate();
  for (const AdapterChoice& choice : given.adapters.value_or(std::vector<AdapterChoice>())) {
    const std::filesystem::path path = locate_adapter(choice.name, offline, monitor);
    entries_.push_back(
        {choice.name,
         {diffusion::Adapter::open(path, monitor.cancel), choice.strength.value_or(1)}});
    warn_if_few_step(choice.name, given, monitor);
  }
  if (fast_steps_ == 0) return;
  const FewStepAdapter& published = few_step_adapter(fast_steps_);
  fast_ = diffusion::Adapter::open(
      fetch_adapter(published.repository, published.file, offline, monitor), monitor.cancel);
}

void AdapterShelf::check(const diffusion::Bundle& bundle) const {
  std::vector<diffusion::AppliedAdapter> all;
  all.reserve(entries_.size() + 1);
  for (const Entry& entry : entries_) all.push_back(entry.applied);
  if (fast_) all.push_back({fast_});
  std::ignore = diffusion::SideBranches(bundle, all);
}

diffusion::AppliedAdapter AdapterShelf::chosen(const AdapterChoice& choice) const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.push_back(short_adapter_name(entry.name));
  auto found = std::ranges::find(entries_, choice.name, &Entry::name);
  const std::string wanted =
      choice.name.find('/') == std::string::npos ? short_adapter_name(choice.name) : choice.name;
  if (found == entries_.end() && std::ranges::count(names, wanted) == 1) {
    found = entries_.begin() + (std::ranges::find(names, wanted) - names.begin());
  }
  if (found == entries_.end()) {
    throw Error(
        kWrongShortcut,
        "\"{:.200}\" is not the name of one adapter that was loaded with the model, and a "
        "request opens no file; {}",
        choice.name,
        names.empty() ? "none was loaded" : fmt::format("those are {}", fmt::join(names, ", ")));
  }
  // A strength of 0 at loading only keeps it from the requests that do not name it.
  const float loaded = found->applied.strength;
  return {found->applied.adapter, choice.strength.value_or(loaded != 0 ? loaded : 1)};
}

// The shelf's own gives way to a request for anything that it cannot do.
int AdapterShelf::fast_steps(const Shortcuts& asked, const diffusion::Bundle& bundle) const {
  if (asked.fast) return *asked.fast;
  const int steps = asked.sigmas.empty() ? asked.steps.value_or(fast_steps_)
                                         : static_cast<int>(asked.sigmas.size());
  const bool suits =
      bundle.schedule.sigmas.empty() && asked.step_cache == 0 && steps == fast_steps_;
  return suits ? fast_steps_ : 0;
}

std::shared_ptr<const diffusion::Adapter> AdapterShelf::fast_adapter(int steps) const {
  if (steps == fast_steps_) return fast_;
  const FewStepAdapter& published = few_step_adapter(steps);
  const std::scoped_lock lock(opened_->mutex);
  std::shared_ptr<const diffusion::Adapter>& adapter = opened_->adapters[steps];
  if (adapter) return adapter;
  std::filesystem::path path;
  try {
    path = fetch_adapter(published.repository, published.file, /*offline=*/true, {});
  } catch (const Error&) {
    throw Error(kWrongShortcut,
                "the adapter for {0} steps has not been downloaded, and a request starts no "
                "download; start the server with --fast {0}, or load the model with 'fast' {0}",
                steps);
  }
  adapter = diffusion::Adapter::open(path);
  return adapter;
}

// Applied beside the published adapter, its copy or its sibling would double the update.
bool AdapterShelf::stands_in_for(const diffusion::AppliedAdapter& applied, int steps) const {
  const auto is_sibling = [&](const Entry& entry) {
    return entry.applied.adapter == applied.adapter &&
           entry.name.starts_with(few_step_adapter(steps).repository);
  };
  return applied.strength != 0 &&
         (std::ranges::any_of(entries_, is_sibling) ||
          applied.adapter->fingerprint == fast_adapter(steps)->fingerprint);
}

void AdapterShelf::apply(const Shortcuts& asked, const diffusion::Bundle& bundle,
                         diffusion::Request& request, const Monitor& monitor) const {
  const int fast = fast_steps(asked, bundle);
  const bool is_distilled = !bundle.schedule.sigmas.empty();
  if (is_distilled && (fast != 0 || asked.step_cache > 0)) {
    throw Error(kWrongShortcut, "{} is for the base model, and this one is distilled to {} steps",
                asked.spelt(fast != 0 ? "fast" : "step_cache"), bundle.schedule.sigmas.size());
  }
  if (fast != fast_steps_ && !asked.fast) {
    monitor.warn(fmt::format("the adapter for {} steps does not suit this {}, and is left out",
                             fast_steps_, is_distilled ? "distilled model" : "request"));
  }
  request.schedule = fast != 0 ? few_step_adapter(fast).schedule : bundle.schedule;
  if (!asked.sigmas.empty()) request.schedule = diffusion::Schedule::as_given(asked.sigmas);
  const std::vector<float>& sigmas = request.schedule.sigmas;
  request.steps =
      sigmas.empty() ? asked.steps.value_or(request.steps) : static_cast<int>(sigmas.size());
  if (asked.steps && *asked.steps != request.steps) {
    monitor.warn(
        fmt::format("this model is distilled to {} steps, so {} is ignored; {} gives others",
                    request.steps, asked.spelt("steps"), asked.spelt("sigmas")));
  }
  if (request.is_guided() && (is_distilled || fast != 0)) {
    monitor.warn("few-step models are trained without guidance, which also doubles the time");
  }
  request.step_cache = asked.step_cache;

  request.adapters.clear();
  if (asked.adapters) {
    for (const AdapterChoice& choice : *asked.adapters) request.adapters.push_back(chosen(choice));
  } else {
    for (const Entry& entry : entries_) request.adapters.push_back(entry.applied);
  }
  const auto stands_in = [&](const auto& applied) { return stands_in_for(applied, fast); };
  if (fast != 0 && std::ranges::none_of(request.adapters, stands_in)) {
    request.adapters.insert(request.adapters.begin(), {fast_adapter(fast)});
  }
}

}  // namespace minnow::engine
