// make_tiny_model checkpoint|bundle|image FOLDER SETTINGS
//
// SETTINGS is a JSON object of TinyModel's members and, for a bundle, `bits`, `block`,
// `half_scales` and `fast`. For an image model it may hold `seed` and `layers`.
// tests/python/tiny_models.py runs it.

#include <cstdio>
#include <exception>
#include <string_view>

#include "base/json.h"
#include "models/tiny_image_model.h"
#include "models/tiny_model.h"

namespace {

using minnow::Json;

void run(std::string_view kind, const char* folder, Json settings) {
  const auto take = [&]<typename T>(const char* key, T& member) {
    member = settings.value(key, member);
    settings.erase(key);
  };
  minnow::test::TinyModel model;
  take("family", model.family);
  take("seed", model.seed);
  take("vocabulary", model.vocabulary);
  take("width", model.width);
  take("inner", model.inner);
  take("layers", model.layers);
  take("heads", model.heads);
  take("kv_heads", model.kv_heads);
  take("head_size", model.head_size);
  take("tied", model.tied);
  take("dtype", model.dtype);
  take("shards", model.shards);
  take("config_patch", model.config_patch);
  take("attention_interval", model.attention_interval);
  take("key_heads", model.key_heads);
  take("value_heads", model.value_heads);
  take("key_size", model.key_size);
  take("value_size", model.value_size);
  take("tower", model.tower);
  take("head", model.head);
  minnow::convert::Options options{.fast = true, .threads = 1};
  take("bits", options.bits);
  take("block", options.block);
  take("half_scales", options.half_scales);
  take("fast", options.fast);
  if (!settings.empty()) {
    throw minnow::Error(minnow::ErrorCode::kInvalidArgument, "unknown: {}", settings.dump());
  }
  if (kind == "image") {
    minnow::test::write_tiny_image_bundle(folder, {.seed = static_cast<uint32_t>(model.seed),
                                                   .blocks = static_cast<int>(model.layers)});
  } else if (kind == "bundle") {
    write_tiny_bundle(folder, model, options);
  } else {
    write_tiny_checkpoint(folder, model);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  try {
    run(argv[1], argv[2], minnow::parse_json(argv[3], "the settings"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
