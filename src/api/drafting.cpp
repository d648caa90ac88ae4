#include "api/drafting.h"

namespace minnow::api {

std::unique_ptr<llm::Drafter> make_drafter(const std::shared_ptr<const llm::Model>& /*model*/,
                                           const DraftChoice& /*choice*/,
                                           const Monitor& /*monitor*/) {
  return nullptr;
}

}  // namespace minnow::api
