#include "backends/vulkan/matrix_types.h"

#include <map>

#include "base/error.h"

namespace minnow::gpu::vulkan {
namespace {

constexpr size_t kHeaderWords = 5;
constexpr size_t kNextIdWord = 3;
constexpr uint32_t kOpTypeInt = 21;
constexpr uint32_t kOpTypeFloat = 22;
constexpr uint32_t kOpConstant = 43;
constexpr uint32_t kOpTypeMatrix = 4456;
constexpr uint32_t kSubgroupScope = 3;

}  // namespace

std::vector<uint32_t> complete_matrix_types(std::span<const uint32_t> module, int side) {
  std::vector<uint32_t> out(module.begin(), module.begin() + kHeaderWords);
  // Adds an instruction and returns its id, the operand at `id_at`, where 0 asks for a new one.
  const auto declare = [&](uint32_t code, std::vector<uint32_t> operands, size_t id_at) {
    const uint32_t id = operands[id_at] != 0 ? operands[id_at] : out[kNextIdWord]++;
    operands[id_at] = id;
    out.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | code);
    out.insert(out.end(), operands.begin(), operands.end());
    return id;
  };

  // The kernel uses integers and floats before its first matrix, and halves nowhere else.
  uint32_t integer = 0;
  std::map<uint32_t, uint32_t> floats;  // By their bits.
  for (auto rest = module.subspan(kHeaderWords); !rest.empty();
       rest = rest.subspan(rest[0] >> 16)) {
    const std::span<const uint32_t> words = rest.first(rest[0] >> 16);
    const uint32_t code = words[0] & 0xFFFF;
    if (code == kOpTypeInt && words[2] == 32) integer = words[1];
    if (code == kOpTypeFloat) floats[words[2]] = words[1];
    if (code != kOpTypeMatrix) {
      out.insert(out.end(), words.begin(), words.end());
      continue;
    }
    MINNOW_ASSERT(words.size() == 4 && integer != 0 && floats.contains(32));
    const uint32_t bits = words[2];
    if (!floats.contains(bits)) floats[bits] = declare(kOpTypeFloat, {0, bits}, 0);
    const auto constant = [&](uint32_t value) {
      return declare(kOpConstant, {integer, 0, value}, 1);
    };
    const uint32_t size = constant(side);
    declare(kOpTypeMatrix,
            {words[1], floats[bits], constant(kSubgroupScope), size, size, constant(words[3])}, 0);
  }
  return out;
}

}  // namespace minnow::gpu::vulkan
