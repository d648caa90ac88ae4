#include "image/codecs/decoder.h"

namespace minnow::image {

std::unique_ptr<Decoder> open_with_vips(const FileKind& /*kind*/, std::string_view /*bytes*/) {
  return nullptr;
}

std::string_view advice_without_vips() {
  return "which this build of Minnow lacks; save it as JPEG, PNG or WebP";
}

}  // namespace minnow::image
