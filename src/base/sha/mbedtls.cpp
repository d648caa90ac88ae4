#include <mbedtls/md.h>

#include "base/error.h"
#include "base/sha.h"

namespace minnow {

struct Sha::State {
  State() { mbedtls_md_init(&context); }
  ~State() { mbedtls_md_free(&context); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  mbedtls_md_context_t context;
  const mbedtls_md_info_t* method = nullptr;
};

Sha::Sha(Kind kind) : state_(std::make_shared<State>()) {
  state_->method =
      mbedtls_md_info_from_type(kind == Kind::kSha1 ? MBEDTLS_MD_SHA1 : MBEDTLS_MD_SHA256);
  MINNOW_ASSERT(mbedtls_md_setup(&state_->context, state_->method, 0) == 0);
  MINNOW_ASSERT(mbedtls_md_starts(&state_->context) == 0);
}

void Sha::add(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  MINNOW_ASSERT(mbedtls_md_update(&state_->context, data, bytes.size()) == 0);
}

std::vector<uint8_t> Sha::finish() {
  std::vector<uint8_t> hash(mbedtls_md_get_size(state_->method));
  MINNOW_ASSERT(mbedtls_md_finish(&state_->context, hash.data()) == 0);
  return hash;
}

}  // namespace minnow
