// The C API for Python, with the GIL released. The package's own modules make it pleasant.

#include <minnow/minnow_cpp.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace {

namespace nb = nanobind;
using namespace minnow::v1;

using Pixels = nb::ndarray<const uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

nb::ndarray<nb::numpy, uint8_t> to_array(Picture picture) {
  const minnow_image image = picture.image();
  const nb::capsule owner(new Picture(std::move(picture)),
                          [](void* held) noexcept { delete static_cast<Picture*>(held); });
  const auto size = [](int32_t extent) { return static_cast<size_t>(extent); };
  return {const_cast<uint8_t*>(image.pixels),
          {size(image.height), size(image.width), size(image.channels)},
          owner};
}

std::vector<minnow_image> as_images(const std::vector<Pixels>& arrays) {
  std::vector<minnow_image> images;
  for (const Pixels& array : arrays) {
    const auto extent = [&](size_t axis) {
      return static_cast<int32_t>(std::min<size_t>(array.shape(axis), INT32_MAX));
    };
    images.push_back({extent(1), extent(0), extent(2), array.data()});
  }
  return images;
}

std::string reply(Chat& chat, const std::string& request, const std::vector<Pixels>& arrays,
                  const Callbacks& callbacks) {
  const std::vector<minnow_image> images = as_images(arrays);
  const nb::gil_scoped_release release;
  return chat.reply(request, images, callbacks);
}

template <typename Make>
nb::ndarray<nb::numpy, uint8_t> picture_without_gil(const Make& make) {
  return to_array([&] {
    const nb::gil_scoped_release release;
    return make();
  }());
}

nb::ndarray<nb::numpy, float> embed(const Encoder& encoder, const std::string& request,
                                    const Callbacks& callbacks) {
  Vectors vectors = [&] {
    const nb::gil_scoped_release release;
    return encoder.embed(request, callbacks);
  }();
  const minnow_vectors made = vectors.get();
  const nb::capsule owner(new Vectors(std::move(vectors)),
                          [](void* held) noexcept { delete static_cast<Vectors*>(held); });
  return {const_cast<float*>(made.values), {made.count, made.dimensions}, owner};
}

void translate_failure(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const nb::object error =
        nb::module_::import_("minnow.errors")
            .attr("from_status")(static_cast<int>(failure.status()), failure.what());
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  using Released = nb::call_guard<nb::gil_scoped_release>;
  using Text = const std::string&;
  nb::register_exception_translator(translate_failure);
  module.def("version", minnow_version);
  module.def("decode_image", [](const nb::bytes& file) {
    const std::string_view bytes(file.c_str(), file.size());
    return picture_without_gil([&] { return Picture::decode(bytes); });
  });
  nb::class_<Cancel>(module, "Cancel").def(nb::init<>()).def("request", &Cancel::request);
  nb::class_<Callbacks>(module, "Callbacks")
      .def(nb::init<Cancel, decltype(Callbacks::on_progress), decltype(Callbacks::on_warning),
                    decltype(Callbacks::on_text)>());
  nb::class_<Model>(module, "Model")
      .def(nb::init<Text, Text, const Callbacks&>(), Released())
      .def("describe", &Model::describe)
      .def("tokenize", &Model::tokenize, Released());
  nb::class_<Chat>(module, "Chat")
      .def(nb::init<const Model&, const Callbacks&>(), Released())
      .def("reply", reply);
  nb::class_<Encoder>(module, "Encoder")
      .def(nb::init<Text, Text, const Callbacks&>(), Released())
      .def("describe", &Encoder::describe)
      .def("embed", embed)
      .def("rerank", &Encoder::rerank, Released());
  nb::class_<Painter>(module, "Painter")
      .def(nb::init<Text, Text, const Callbacks&>(), Released())
      .def("render", [](Painter& painter, Text request, const std::vector<Pixels>& arrays,
                        const Callbacks& callbacks) {
        const std::vector<minnow_image> images = as_images(arrays);
        return picture_without_gil([&] { return painter.edit(request, images, callbacks); });
      });
}
