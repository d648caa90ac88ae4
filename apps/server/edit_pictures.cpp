#include "server/edit_pictures.h"

#include <vector>

#include "base/json.h"
#include "engine/messages.h"

namespace minnow::server {
namespace {

// A file of a form is a data: URL by now. JSON has one under `image_url`.
engine::GivenPicture read_given_picture(const Field& field) {
  Field url = field;
  for (const char* key : {"image_url", "url"}) {
    if (url.is_object()) url = url[key];
  }
  if (!url.is_text() || !image::is_data_url(url.text())) {
    field.refuse("must be a file or a data: URL; the server fetches nothing, and keeps no files");
  }
  try {
    return {field.name(), image::data_url_bytes(url.text())};
  } catch (const Error& error) {
    throw error.within(field.name());
  }
}

}  // namespace

void read_edit_pictures(const Field& body, engine::GivenPictures& given) {
  // Read as a float, it could leave out another number of steps than the command does.
  if (const Field strength = body["strength"]; strength.number(0, 1)) {
    given.strength = strength.json()->get<double>();
  }
  if (const Field mask = body["mask"]) given.mask = read_given_picture(mask);
  given.keep_unmasked = body["keep_unmasked"].flag().value_or(false);
  given.reference_size =
      body["reference_size"].integer(diffusion::kSideStep, engine::kMaxReferenceSize);
  const Field images = body["images"] ? body["images"] : body["image"].required();
  for (const Field& field : images.is_list() ? images.some_items() : std::vector{images}) {
    if (!given.start && (given.mask || given.strength)) {
      given.start = read_given_picture(field);
    } else {
      given.references.push_back(read_given_picture(field));
    }
  }
  given.validate();
}

}  // namespace minnow::server
