// Lets the Python tests compare decoding, resizing and encoding with Pillow's.
// Usage: image_driver INPUT [scaled W H] [white] [resize|bilinear|lanczos W H] [text KEY VALUE]
//                     [encode FORMAT QUALITY]
// Writes the encoded file or else "WIDTH HEIGHT CHANNELS\n" and the pixels.

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "image/codecs/codecs.h"

namespace {

using namespace minnow::image;

std::string process(const std::vector<std::string>& words) {
  const std::string& name = words.at(0);
  const std::string file = minnow::read_file(name, kMaxFileBytes);
  Image image = words.size() > 1 && words[1] == "scaled"
                    ? decode_scaled(file, name, {{std::stoi(words.at(2)), std::stoi(words.at(3))}})
                    : decode(file, name);
  const std::map<std::string, Filter> filters = {
      {"resize", Filter::kBicubic}, {"bilinear", Filter::kBilinear}, {"lanczos", Filter::kLanczos}};
  EncodeOptions options;
  for (size_t i = 1; i < words.size(); i += words[i] == "white" ? 1 : 3) {
    if (words[i] == "white") image = over_white(image);
    if (const auto filter = filters.find(words[i]); filter != filters.end()) {
      image = resize(image, std::stoi(words.at(i + 1)), std::stoi(words.at(i + 2)), filter->second);
    }
    if (words[i] == "text") options.text.emplace_back(words.at(i + 1), words.at(i + 2));
    if (words[i] == "encode") {
      options.quality = std::stoi(words.at(i + 2));
      return encode(image, format_named(words.at(i + 1)).value(), options);
    }
  }
  return fmt::format("{} {} {}\n", image.width, image.height, image.channels) +
         std::string(image.pixels.begin(), image.pixels.end());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::string output = process({argv + 1, argv + argc});
    return std::fwrite(output.data(), 1, output.size(), stdout) == output.size() ? 0 : 1;
  } catch (const minnow::Error& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
