// OpenAI's image generation and editing.

#include <charconv>
#include <random>

#include "base/background.h"
#include "base/base64.h"
#include "base/json.h"
#include "base/mailbox.h"
#include "engine/expected_time.h"
#include "engine/image_files.h"
#include "engine/messages.h"
#include "engine/rendering.h"
#include "server/call.h"
#include "server/edit_pictures.h"
#include "server/waiting.h"

namespace minnow::server {
namespace {

constexpr int kMaxPictures = 10;
constexpr int kMaxPreviews = 50;
constexpr size_t kMaxPicturePromptBytes = 32'000;

struct PictureRequest {
  std::string model;
  engine::RenderRequest pictures;
  engine::Shortcuts shortcuts;
  uint64_t seed = 0;  // Of the first picture, as a number for the response.
  std::string format;
  int quality = 0;
  bool as_url = false;
  bool stream = false;
  int previews = 0;                                  // For each picture of a stream.
  std::string_view event_kind = "image_generation";  // What the types of its events begin with.
  engine::GivenPictures given;
};

void read_size(const Field& size, int64_t& width, int64_t& height) {
  const std::string text = size.text_or("auto");
  if (text == "auto") return;
  const auto parse_side = [&](std::string_view digits, int64_t& side) {
    const char* end = digits.data() + digits.size();
    const auto [stop, fault] = std::from_chars(std::to_address(digits.begin()), end, side);
    if (fault != std::errc() || stop != end || side < diffusion::kSideStep ||
        side > diffusion::kMaxPictureSide) {
      size.refuse(fmt::format("must be auto or WIDTHxHEIGHT, with sides from {} to {}",
                              diffusion::kSideStep, diffusion::kMaxPictureSide));
    }
    side -= side % diffusion::kSideStep;
  };
  const size_t cross = text.find('x');
  parse_side(text.substr(0, cross), width);
  parse_side(cross == std::string::npos ? "" : text.substr(cross + 1), height);
}

void read_side(const Field& field, int64_t& side) {
  if (const auto given = field.integer(diffusion::kSideStep, diffusion::kMaxPictureSide)) {
    side = *given - *given % diffusion::kSideStep;
  }
}

std::string within_prompt_limit(const Field& prompt) {
  std::string text = prompt.text_or("");
  if (text.size() <= kMaxPicturePromptBytes) return text;
  prompt.refuse(fmt::format("is over {} bytes", kMaxPicturePromptBytes));
}

PictureRequest read_picture_request(const Field& body) {
  PictureRequest request{.model = body["model"].text_or("")};
  diffusion::Request& render = request.pictures.first;
  render.prompt = within_prompt_limit(body["prompt"].required());
  render.negative_prompt = within_prompt_limit(body["negative_prompt"]);
  // The further names are those of diffusers and of other servers.
  const Field scale =
      body["true_cfg_scale"].or_else(body["guidance_scale"]).or_else(body["cfg_scale"]);
  if (const auto given = scale.number(0, 100)) render.guidance = *given;
  render.validate_guidance("negative_prompt", scale ? scale.name() : "guidance_scale");
  const Field steps = body["steps"].or_else(body["num_inference_steps"]).or_else(body["num_steps"]);
  request.shortcuts.steps = steps.integer(1, diffusion::kMaxSteps);
  request.shortcuts.read_request([&](const char* key) { return body[key].json(); });
  engine::GivenPictures& stated = request.given;
  read_size(body["size"], stated.width, stated.height);
  read_side(body["width"], stated.width);
  read_side(body["height"], stated.height);
  if (stated.width != 0) render.width = stated.width;
  if (stated.height != 0) render.height = stated.height;
  request.seed = body["seed"].integer(0) ? *body["seed"].seed() : std::random_device()();
  render.seed = request.seed;
  request.pictures.count = body["n"].integer(1, kMaxPictures).value_or(1);
  request.format = body["output_format"].word({"png", "jpeg", "webp"});
  if (request.format.empty()) request.format = "png";
  request.quality =
      body["output_compression"].integer(0, 100).value_or(image::EncodeOptions().quality);
  request.pictures.opaque = body["background"].word({"auto", "transparent", "opaque"}) == "opaque";
  request.as_url = body["response_format"].word({"b64_json", "url"}) == "url";
  request.pictures.embed_prompt = body["embed_prompt"].flag().value_or(false);
  request.stream = body["stream"].flag().value_or(false);
  request.previews = body["partial_images"].integer(0, kMaxPreviews).value_or(0);
  return request;
}

// While another render runs, the memory that is free says nothing of what will be.
void check_render(const diffusion::Pipeline& pipeline, const diffusion::Request& render,
                  bool runs_now) {
  try {
    pipeline.check(render);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    if (runs_now) throw Refusal(400, error.what(), nullptr, "size");
  }
}

/// What a finished picture's event and a preview's have in common.
Json picture_event(const PictureRequest& request, std::string_view type, int index) {
  const diffusion::Request& render = request.pictures.first;
  return {{"size", fmt::format("{}x{}", render.width, render.height)},
          {"output_format", request.format},
          {"type", fmt::format("{}.{}", request.event_kind, type)},
          {"index", index},
          {"created_at", unix_seconds()},
          {"quality", "auto"},
          {"background", request.pictures.opaque ? "opaque" : "auto"}};
}

/// Posts previews after steps that are evenly spread. The last step needs none.
diffusion::RenderHooks preview_hooks(const PictureRequest& request, int index,
                                     engine::Previews& previews, Mailbox<Json>& events,
                                     const CancelToken& cancel) {
  if (!request.stream || request.previews == 0) return {};
  return {.on_step = [&, index, sent = 0](const diffusion::StepResult& step) mutable {
    const int steps = request.pictures.first.steps_to_run();
    if (step.steps_done == steps || step.steps_done * (request.previews + 1) < (sent + 1) * steps) {
      return;
    }
    Json event = picture_event(request, "partial_image", index);
    event["partial_image_index"] = sent++;
    event["b64_json"] = encode_base64(
        engine::encode_picture(previews.draw(step, &cancel), *image::format_named(request.format)));
    events.post(std::move(event));
  }};
}

/// The `index`th picture, as an entry of the response.
Json picture_entry(diffusion::Pipeline& pipeline, const PictureRequest& request, int index,
                   const Monitor& monitor, const diffusion::RenderHooks& hooks) {
  const uint64_t seed = request.seed + index;
  engine::RenderedPicture made =
      engine::render_picture(pipeline, request.pictures, index, monitor, hooks);
  const image::Format format = *image::format_named(request.format);
  const std::string file = engine::encode_picture(
      made.render.picture, format, {std::max(request.quality, 1), std::move(made.settings)});
  if (request.as_url && !request.stream) {
    return {{"url", image::make_data_url(image::media_type(format), file)}, {"seed", seed}};
  }
  return {{"b64_json", encode_base64(file)}, {"seed", seed}};
}

/// Streams the progress if asked to. Leaving early cancels the render, and waits for it to stop.
Json await_picture(Call& call, diffusion::Pipeline& pipeline, const PictureRequest& request,
                   int index) {
  Mailbox<Json> events;
  CancelToken cancel;
  const auto report = [&](const Progress& progress) {
    if (!request.stream) return;
    events.post({{"type", fmt::format("{}.progress", request.event_kind)},
                 {"index", index},
                 {"task", progress.task},
                 {"done", progress.done},
                 {"total", progress.total}});
  };
  const Monitor monitor{report, call.service.options.warn, &cancel};
  engine::Previews previews(pipeline, request.pictures);
  const diffusion::RenderHooks hooks = preview_hooks(request, index, previews, events, cancel);
  Json picture;
  auto work = in_background([&] {
    const std::string time =
        index > 0 ? "" : engine::expected_time(pipeline, request.pictures, "'fast'", &cancel);
    if (!time.empty()) call.service.options.log(time);
    picture = picture_entry(pipeline, request, index, monitor, hooks);
  });
  const CancelOnExit cancel_on_exit(cancel);
  for (bool ended = false; !ended;) {
    ended = work.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    for (const Json& event : events.collect(kClientCheckSeconds)) call.send(event);
    call.keep_up();
  }
  work.get();
  return picture;
}

void answer_with_pictures(Call& call, PictureRequest request) {
  request.pictures.first.cache_scope = call.read_cache_scope();
  call.check_unread();
  call.release_body();
  const diffusion::Request& render = request.pictures.first;
  Service& service = call.service;
  engine::PooledModel& model = service.find_model(request.model, engine::ModelKind::kImage);
  service.adapters.apply(request.shortcuts, service.models.pipeline_of(model)->bundle(),
                         request.pictures.first, {.on_warning = service.options.warn});
  const RenderQueue::Place place(service.renders);
  engine::fit_pictures(std::exchange(request.given, {}), *service.models.pipeline_of(model),
                       request.pictures.first, {.on_warning = service.options.warn});
  call.summary = fmt::format("{}, {} of {}x{} in {} steps", model.id, request.pictures.count,
                             render.width, render.height, render.steps);
  check_render(*service.models.pipeline_of(model), render, place.is_first());

  if (request.stream) call.start_stream();
  while (!place.is_first(kClientCheckSeconds)) call.keep_up();
  const std::shared_ptr<diffusion::Pipeline> pipeline = service.models.pipeline_of(model);
  service.models.make_room(pipeline->memory_needed(render));
  check_render(*pipeline, render, true);

  Json response{{"created", unix_seconds()},
                {"size", fmt::format("{}x{}", render.width, render.height)},
                {"output_format", request.format}};
  for (int index = 0; index < request.pictures.count; ++index) {
    Json picture = await_picture(call, *pipeline, request, index);
    if (!request.stream) {
      response["data"].push_back(std::move(picture));
      continue;
    }
    picture.update(picture_event(request, "completed", index));
    call.send(std::move(picture));
    call.flush();
  }
  if (!request.stream) call.respond(response);
}

}  // namespace

void image_generations(Call& call, const Field& body) {
  engine::require_picture_encoder();
  answer_with_pictures(call, read_picture_request(body));
}

void image_edits(Call& call, const Field& body) {
  engine::require_picture_encoder();
  PictureRequest request = read_picture_request(body);
  request.event_kind = "image_edit";
  read_edit_pictures(body, request.given);
  answer_with_pictures(call, std::move(request));
}

}  // namespace minnow::server
