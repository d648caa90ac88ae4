#include "convert/component.h"

#include <algorithm>
#include <cmath>
#include "base/finite.h"

namespace minnow::convert {

Config unquantised(Config config) {
  if (config.has("quantization_config")) {
    throw config.unsupported("quantization_config", "use the unquantised checkpoint");
  }
  return config;
}

Component::Component(std::filesystem::path path, Config settings)
    : folder(std::move(path)), config(unquantised(std::move(settings))), tensors(folder) {}

Projection Component::projection(const std::string& name, const std::vector<int64_t>& shape) const {
  Projection projection{tensors.get(name + ".weight", shape).matrix()};
  if (tensors.find(name + ".bias") != nullptr) projection.bias = floats(name + ".bias", {shape[0]});
  return projection;
}

std::vector<float> Component::floats(const std::string& name,
                                     const std::vector<int64_t>& shape) const {
  std::vector<float> values = tensors.get(name, shape).floats();
  if (!all_finite(values)) {
    throw Error(ErrorCode::kBadModel, "{}: tensor '{}' has a value that is not finite",
                folder.string(), name);
  }
  return values;
}

void Component::refuse_left_out(std::string_view key, const std::string& tensor) const {
  if (tensors.find(tensor) != nullptr) {
    throw config.fault(key, fmt::format("leaves out the tensor '{}'", tensor));
  }
}

}  // namespace minnow::convert
