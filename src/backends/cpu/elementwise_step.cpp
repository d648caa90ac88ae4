#include <numeric>

#include "backends/cpu/steps.h"
#include "backends/cpu/strided_loop.h"
#include "graph/elementwise.h"
#include "kernels/table.h"
#include "kernels/vector.h"

namespace minnow::cpu {
namespace {

// Elements that go through all the instructions together; their registers stay in the L1 cache.
constexpr int64_t kRun = 512;
constexpr int kRegisters = op::Map::kMaxRegisters;

struct Register {
  const void* data = nullptr;
  int64_t stride = 0;  // 1, or 0 if every element of the run is the same.

  template <typename T>
  [[nodiscard]] const T* as() const {
    return static_cast<const T*>(data);
  }
  template <typename T>
  [[nodiscard]] T at(int64_t i) const {
    return as<T>()[i * stride];
  }
};

template <typename T, typename Function>
void generate(void* out, int64_t count, const Function& element) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = element(i);
}

// One instruction over one run. With a single operand, its stride is 1 or the count is.
struct Executor {
  const kernels::VectorKernels& kernels;
  std::array<Register, 3> in;
  bool on_floats;
  void* out;
  int64_t count;

  void operator()(const op::Unary& unary) const {
    if (on_floats)
      return kernels.unary(unary.fn, in[0].as<float>(), static_cast<float*>(out), count);
    generate<int32_t>(out, count,
                      [&](int64_t i) { return evaluate(unary.fn, in[0].at<int32_t>(i)); });
  }

  void operator()(const op::Binary& binary) const {
    if (!on_floats) {
      generate<int32_t>(out, count, [&](int64_t i) {
        return evaluate(binary.fn, in[0].at<int32_t>(i), in[1].at<int32_t>(i));
      });
    } else if (is_comparison(binary.fn)) {
      generate<int32_t>(out, count, [&](int64_t i) {
        return static_cast<int32_t>(evaluate(binary.fn, in[0].at<float>(i), in[1].at<float>(i)));
      });
    } else {
      kernels.binary(binary.fn, in[0].as<float>(), in[0].stride, in[1].as<float>(), in[1].stride,
                     static_cast<float*>(out), count);
    }
  }

  void operator()(const op::Select& /*select*/) const {
    const auto choose = [&](int64_t i) { return in[in[0].at<int32_t>(i) != 0 ? 1 : 2]; };
    if (on_floats)
      return generate<float>(out, count, [&](int64_t i) { return choose(i).at<float>(i); });
    generate<int32_t>(out, count, [&](int64_t i) { return choose(i).at<int32_t>(i); });
  }

  void operator()(const op::Cast& /*cast*/) const {
    if (on_floats) {
      generate<int32_t>(out, count, [&](int64_t i) { return truncate_to_int(in[0].at<float>(i)); });
    } else {
      generate<float>(out, count,
                      [&](int64_t i) { return static_cast<float>(in[0].at<int32_t>(i)); });
    }
  }
};

class MapStep final : public Step {
 public:
  MapStep(op::Map map, Isa isa)
      : map_(std::move(map)), kernels_(kernels::choose(kernels::vector_table(), isa)) {}

  void run(const Invocation& call) const override {
    const Tensor& out = call.output();
    const size_t inputs = call.inputs.size();
    std::array<Strides, kRegisters> strides;
    for (size_t i = 0; i < inputs; ++i) strides[i] = broadcast_strides(call.input(i), out);
    const Loop loop(out.shape(), std::span(strides).first(inputs));
    call.pool.run_ranges(out.elements, kTileElements, [&](int64_t begin, int64_t end, int) {
      loop.for_each_run(begin, end, kRun,
                        [&](int64_t first, int64_t count, const Loop::Offsets& at) {
                          std::array<Register, kRegisters> registers;
                          for (size_t i = 0; i < inputs; ++i) {
                            registers[i] = {call.input(i).as() + at[i], loop.inner_strides()[i]};
                          }
                          execute(registers, inputs, out.as() + first, count);
                        });
    });
  }

 private:
  using Loop = StridedLoop<kRegisters>;

  void execute(std::array<Register, kRegisters>& registers, size_t next, void* out,
               int64_t count) const {
    alignas(kCacheLine) std::array<std::array<std::byte, kRun * sizeof(float)>, kRegisters> results;
    for (const op::Map::Instruction& instruction : map_.instructions) {
      const bool last = &instruction == &map_.instructions.back();
      Executor executor{kernels_,
                        {},
                        instruction.operand_type == DType::kF32,
                        last ? out : results[next].data(),
                        1};
      int64_t stride = 0;
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        executor.in[i] = registers[instruction.operands[i]];
        stride |= executor.in[i].stride;
      }
      // Some input varies along the run, and every input reaches the last instruction.
      if (stride != 0) executor.count = count;
      std::visit(executor, instruction.op);
      registers[next++] = {executor.out, stride};
    }
  }

  op::Map map_;
  const kernels::VectorKernels& kernels_;
};

}  // namespace

std::unique_ptr<Step> make_elementwise_step(const StepSource& source) {
  const Node& node = source.node;
  if (const auto* map = node.as<op::Map>()) return std::make_unique<MapStep>(*map, source.isa);
  const auto single = as_instruction(*node.op);
  if (!single) return nullptr;
  op::Map::Instruction instruction{*single, source.graph.values[node.inputs.back()].type,
                                   std::vector<int>(node.inputs.size())};
  std::iota(instruction.operands.begin(), instruction.operands.end(), 0);
  return std::make_unique<MapStep>(op::Map{{std::move(instruction)}}, source.isa);
}

}  // namespace minnow::cpu
