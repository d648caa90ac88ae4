#include "engine/rendering.h"

#include <atomic>
#include <memory>

#include "base/per_process.h"
#include "capi/arguments.h"
#include "capi/boundary.h"
#include "engine/expected_time.h"
#include "engine/image_files.h"
#include "engine/shortcuts.h"

struct minnow_painter {
  std::shared_ptr<minnow::diffusion::Pipeline> pipeline;
  minnow::engine::AdapterShelf adapters;
  std::atomic<bool> busy{false};
};

namespace minnow::capi {
namespace {

diffusion::Request read_render_request(Arguments arguments, engine::Shortcuts& shortcuts) {
  diffusion::Request request;
  arguments.read("prompt", request.prompt);
  arguments.read("negative_prompt", request.negative_prompt);
  arguments.read("guidance", request.guidance);
  arguments.read("width", request.width);
  arguments.read("height", request.height);
  arguments.read("steps", shortcuts.steps);
  shortcuts.read_request([&](const char* key) { return arguments.find(key); });
  if (const Json* seed = arguments.find("seed")) {
    // JSON numbers stop at 64 bits, so a longer seed comes as a string of digits.
    request.seed =
        diffusion::Seed::parse(seed->is_string() ? seed->get<std::string>() : dump_json(*seed));
  }
  arguments.finish();
  return request;
}

}  // namespace
}  // namespace minnow::capi

namespace capi = minnow::capi;

minnow_status minnow_painter_load(const char* name, const char* options,
                                  const minnow_callbacks* callbacks, minnow_painter** painter) {
  return capi::guarded([&] {
    minnow_painter*& made = capi::result(painter, "painter");
    capi::Arguments arguments(options, "options");
    minnow::engine::PictureModelRequest request{capi::read_model_request(name, arguments)};
    arguments.read("quant", request.quant);
    minnow::engine::Shortcuts given;
    given.read_adapters([&](const char* key) { return arguments.find(key); });
    arguments.finish();
    minnow::engine::validate(request.source.flags);
    const minnow::Monitor monitor = capi::make_monitor(capi::read_callbacks(callbacks));
    minnow::check_cancel(monitor.cancel);
    minnow::engine::AdapterShelf adapters(given, request.source.offline, monitor);
    auto pipeline = minnow::own_in_this_process(minnow::engine::open_pipeline(request, monitor));
    adapters.check(pipeline->bundle());
    made = new minnow_painter{std::move(pipeline), std::move(adapters)};
  });
}

void minnow_painter_free(minnow_painter* painter) { delete painter; }

minnow_status minnow_painter_render(minnow_painter* painter, const char* request,
                                    const minnow_callbacks* callbacks, minnow_image* picture) {
  return capi::guarded([&] {
    minnow_image& made = capi::result(picture, "picture");
    const capi::Exclusive turn(capi::required(painter, "painter").busy);
    minnow::engine::Shortcuts shortcuts;
    minnow::engine::RenderRequest wanted{
        capi::read_render_request({&capi::required(request, "request"), "request"}, shortcuts)};
    const minnow::Monitor monitor = capi::make_monitor(capi::read_callbacks(callbacks));
    painter->adapters.apply(shortcuts, painter->pipeline->bundle(), wanted.first, monitor);
    painter->pipeline->check(wanted.first);
    const std::string time =
        minnow::engine::expected_time(*painter->pipeline, wanted, "'fast'", monitor.cancel);
    if (!time.empty()) monitor.warn(time);
    made = capi::hand_over(
        minnow::engine::render_picture(*painter->pipeline, wanted, 0, monitor).render.picture);
  });
}

minnow_status minnow_image_decode(const void* file, size_t size, minnow_image* image) {
  return capi::guarded([&] {
    minnow_image& made = capi::result(image, "image");
    const char* bytes = &capi::required(static_cast<const char*>(file), "file");
    made = capi::hand_over(minnow::engine::decode_picture({bytes, size}, "the picture"));
  });
}

minnow_status minnow_image_save(const minnow_image* image, const char* path) {
  return capi::guarded([&] {
    const minnow::image::Image picture = capi::copy_image(capi::required(image, "image"));
    minnow::engine::save_picture(&capi::required(path, "path"), picture);
  });
}
