#include "capi/arguments.h"

#include <fmt/format.h>

namespace minnow::capi {

Arguments::Arguments(const char* text, std::string parameter)
    : parameter_(std::move(parameter)),
      object_(parse_json(text == nullptr ? "{}" : text, parameter_)) {
  if (!object_.is_object())
    throw Error(ErrorCode::kInvalidArgument, "{}: not a JSON object", parameter_);
}

Json* Arguments::find(const std::string& key) {
  asked_.insert(key);
  return find_member(object_, key) != nullptr ? &object_[key] : nullptr;
}

void Arguments::finish() const {
  for (const auto& item : object_.items()) {
    if (!asked_.contains(item.key())) {
      throw Error(ErrorCode::kInvalidArgument, "{}: '{}' is unknown; the keys are {}", parameter_,
                  item.key(), fmt::join(asked_, ", "));
    }
  }
}

Error Arguments::fault(std::string_view key, std::string_view wanted) const {
  return {ErrorCode::kInvalidArgument, "{}: '{}' must be {}", parameter_, key, wanted};
}

engine::ModelRequest read_model_request(const char* name, Arguments& options) {
  engine::ModelRequest request{.model = name == nullptr ? "" : name};
  options.read("backend", request.flags.backend);
  options.read("threads", request.flags.threads);
  options.read("precision", request.flags.precision);
  options.read("offline", request.offline);
  return request;
}

}  // namespace minnow::capi
