#include "image/codecs/png_chunks.h"

#include <algorithm>

#include "image/codecs/formats.h"

namespace minnow::image {

void for_each_png_chunk(std::string_view file,
                        FunctionRef<void(std::string_view type, std::string_view chunk)> visit) {
  constexpr size_t kFrameBytes = 12;  // The length, the type and the checksum.
  file.remove_prefix(std::min(file.size(), kPngSignatureBytes));
  for (std::string_view type; type != "IEND" && file.size() >= kFrameBytes;) {
    const std::string_view chunk =
        file.substr(0, kFrameBytes + big_endian_number(file.substr(0, 4)));
    type = chunk.substr(4, 4);
    visit(type, chunk);
    file.remove_prefix(chunk.size());
  }
}

}  // namespace minnow::image
