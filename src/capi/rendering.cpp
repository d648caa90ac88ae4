#include "engine/rendering.h"

#include <atomic>
#include <memory>

#include "base/per_process.h"
#include "capi/arguments.h"
#include "capi/boundary.h"
#include "engine/image_files.h"
#include "engine/shortcuts.h"

struct minnow_painter {
  std::shared_ptr<minnow::diffusion::Pipeline> pipeline;
  minnow::engine::AdapterShelf adapters;
  std::atomic<bool> busy{false};
};

namespace minnow::capi {
namespace {

engine::GivenPictures read_given_pictures(Arguments& arguments, const minnow_image* images,
                                          size_t count) {
  engine::GivenPictures given;
  arguments.read("width", given.width);
  arguments.read("height", given.height);
  arguments.read("strength", given.strength);
  arguments.read("keep_unmasked", given.keep_unmasked);
  arguments.read("reference_size", given.reference_size);
  const auto picture = [&](size_t index, std::string name) {
    return engine::GivenPicture{std::move(name), copy_image((&required(images, "images"))[index])};
  };
  const auto take = [&](const char* key, std::optional<engine::GivenPicture>& target) {
    std::optional<size_t> index;
    arguments.read(key, index);
    if (index && *index >= count) throw arguments.fault(key, "the index of one of the images");
    if (index) target = picture(*index, key);
    return index;
  };
  const std::optional<size_t> start = take("init_image", given.start);
  const std::optional<size_t> mask = take("mask", given.mask);
  for (size_t index = 0; index < count; ++index) {
    if (index == start || index == mask) continue;
    given.references.push_back(picture(index, fmt::format("images[{}]", index)));
  }
  return given;
}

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
  return minnow_painter_edit(painter, request, nullptr, 0, callbacks, picture);
}

minnow_status minnow_painter_edit(minnow_painter* painter, const char* request,
                                  const minnow_image* images, size_t image_count,
                                  const minnow_callbacks* callbacks, minnow_image* picture) {
  return capi::guarded([&] {
    minnow_image& made = capi::result(picture, "picture");
    const capi::Exclusive turn(capi::required(painter, "painter").busy);
    capi::Arguments arguments(&capi::required(request, "request"), "request");
    minnow::engine::GivenPictures given = capi::read_given_pictures(arguments, images, image_count);
    minnow::engine::Shortcuts shortcuts;
    minnow::engine::RenderRequest wanted{
        capi::read_render_request(std::move(arguments), shortcuts)};
    const minnow::Monitor monitor = capi::make_monitor(capi::read_callbacks(callbacks));
    painter->adapters.apply(shortcuts, painter->pipeline->bundle(), wanted.first, monitor);
    minnow::engine::fit_pictures(std::exchange(given, {}), *painter->pipeline, wanted.first,
                                 monitor);
    wanted.first.validate();  // The picture's settings are listed before the render checks them.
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
