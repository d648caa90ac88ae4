#include "base/content_hash.h"

#include <algorithm>
#include <vector>

#include "base/hash.h"
#include "base/mapped_file.h"

namespace minnow {

uint64_t hash_content(const Bytes& data, uint64_t seed, const CancelToken* cancel) {
  constexpr int64_t kPieceBytes = 1 << 18;
  uint64_t hash = hash_number(data.size(), seed);
  std::vector<std::byte> piece;
  for (int64_t done = 0; done < data.size(); done += kPieceBytes) {
    check_cancel(cancel);
    piece.resize(std::min(kPieceBytes, data.size() - done));
    data.read(done, piece);
    hash = hash_bytes(piece, hash);
  }
  return hash;
}

uint64_t hash_file(const std::filesystem::path& file, uint64_t seed, const CancelToken* cancel) {
  return hash_content(Bytes(MappedFile::open(file)), seed, cancel);
}

std::string hash_digits(uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace minnow
