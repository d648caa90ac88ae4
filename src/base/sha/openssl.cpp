#include <openssl/evp.h>

#include "base/error.h"
#include "base/sha.h"

namespace minnow {

struct Sha::State {
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context{EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free};
};

Sha::Sha(Kind kind) : state_(std::make_shared<State>()) {
  const EVP_MD* method = kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256();
  MINNOW_ASSERT(state_->context && EVP_DigestInit_ex(state_->context.get(), method, nullptr) == 1);
}

void Sha::add(std::string_view bytes) {
  MINNOW_ASSERT(EVP_DigestUpdate(state_->context.get(), bytes.data(), bytes.size()) == 1);
}

std::vector<uint8_t> Sha::finish() {
  std::vector<uint8_t> hash(EVP_MAX_MD_SIZE);
  unsigned size = 0;
  MINNOW_ASSERT(EVP_DigestFinal_ex(state_->context.get(), hash.data(), &size) == 1);
  hash.resize(size);
  return hash;
}

}  // namespace minnow
