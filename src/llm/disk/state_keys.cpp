#include "llm/disk/state_keys.h"

#include <algorithm>
#include <span>

namespace minnow::llm {

StateKey finish_key(ContentHasher& hasher) {
  StateKey key{};
  std::copy_n(hasher.finish().begin(), key.size(), key.begin());
  return key;
}

std::vector<StateKey> prefix_keys(const StateKey& model, std::string_view scope,
                                  const Transcript& transcript) {
  std::vector<StateKey> keys;
  keys.reserve(transcript.size() + 1);
  keys.push_back(finish_key(ContentHasher().add(std::as_bytes(std::span(model))).add(scope)));
  auto media = transcript.media.begin();
  for (int64_t row = 0; row < transcript.size(); ++row) {
    ContentHasher hasher;
    hasher.add(std::as_bytes(std::span(keys.back())));
    hasher.add(std::as_bytes(std::span(&transcript.ids[row], 1)));
    for (; media != transcript.media.end() && media->first == row; ++media) {
      hasher.add(std::as_bytes(std::span(media->content)));
      hasher.add(std::as_bytes(std::span(media->layout->ids)));
      hasher.add(std::as_bytes(std::span(media->layout->positions)));
    }
    keys.push_back(finish_key(hasher));
  }
  return keys;
}

}  // namespace minnow::llm
