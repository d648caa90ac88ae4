#include "base/sha.h"

#include "base/os/windows/win32.h"
// This needs the header above.
#include <bcrypt.h>

#include "base/error.h"

namespace minnow {

struct Sha::State {
  State() = default;
  ~State() {
    if (hash != nullptr) BCryptDestroyHash(hash);
    if (method != nullptr) BCryptCloseAlgorithmProvider(method, 0);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  BCRYPT_ALG_HANDLE method = nullptr;
  BCRYPT_HASH_HANDLE hash = nullptr;
  size_t bytes = 0;
};

Sha::Sha(Kind kind) : state_(std::make_shared<State>()) {
  state_->bytes = kind == Kind::kSha1 ? 20 : 32;
  const wchar_t* name = kind == Kind::kSha1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM;
  MINNOW_ASSERT(BCryptOpenAlgorithmProvider(&state_->method, name, nullptr, 0) >= 0);
  MINNOW_ASSERT(BCryptCreateHash(state_->method, &state_->hash, nullptr, 0, nullptr, 0, 0) >= 0);
}

void Sha::add(std::string_view bytes) {
  MINNOW_ASSERT(bytes.size() <= MAXDWORD);
  auto* data = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
  MINNOW_ASSERT(BCryptHashData(state_->hash, data, bytes.size(), 0) >= 0);
}

std::vector<uint8_t> Sha::finish() {
  std::vector<uint8_t> hash(state_->bytes);
  MINNOW_ASSERT(BCryptFinishHash(state_->hash, hash.data(), hash.size(), 0) >= 0);
  return hash;
}

}  // namespace minnow
