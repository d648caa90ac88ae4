#include "formats/mnn/op_list.h"

#include <algorithm>

#include "base/error.h"

namespace minnow::mnn {

int OpList::checked(int tensor) const {
  if (!has_tensor(tensor)) {
    throw Error(ErrorCode::kBadModel, "tensor {} is used, but the graph has only {} tensors",
                tensor, tensor_count());
  }
  return tensor;
}

std::string_view OpList::tensor_name(int tensor) const { return text_of(names_[checked(tensor)]); }

int OpList::find_tensor(std::string_view name) const {
  const auto found = std::ranges::find(names_, name, text_of);
  return found == names_.end() ? -1 : static_cast<int>(found - names_.begin());
}

std::vector<const schema::Op*> OpList::needed_for(std::span<const int> tensors) const {
  std::vector<bool> wanted(names_.size());
  for (const int tensor : tensors) wanted[checked(tensor)] = true;
  std::vector<const schema::Op*> needed;
  for (auto op = ops_.rbegin(); op != ops_.rend(); ++op) {
    bool is_needed = false;
    for (const int tensor : copy_of((*op)->outputs())) {
      if (!has_tensor(tensor) || !wanted[tensor]) continue;
      is_needed = true;
      wanted[tensor] = false;
    }
    if (!is_needed) continue;
    needed.push_back(*op);
    for (const int tensor : copy_of((*op)->inputs())) {
      if (has_tensor(tensor)) wanted[tensor] = true;
    }
  }
  std::ranges::reverse(needed);
  return needed;
}

}  // namespace minnow::mnn
