#include "engine/conversion.h"

#include "base/stopwatch.h"

namespace minnow::engine {

Conversion convert_model(const ModelRequest& source, const std::filesystem::path& out,
                         convert::Options options, const Monitor& monitor) {
  options.threads = source.flags.threads.value_or(0);
  options.monitor = monitor;
  const std::filesystem::path checkpoint = locate(source, monitor, ModelUse::kConversion);
  const Stopwatch watch;
  return {convert::convert_checkpoint(checkpoint, out, options), watch.seconds()};
}

}  // namespace minnow::engine
