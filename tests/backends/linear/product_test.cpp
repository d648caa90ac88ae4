#include "backends/linear/harness.h"

namespace minnow::test {
namespace {

// On every instruction set; and threads must change no bit.
void expect_result(const Op& op, const std::vector<Array>& inputs,
                   const std::vector<int64_t>& shape, const std::vector<double>& expected) {
  const Graph graph;
  const Node node{std::make_shared<Op>(op)};
  for (const Isa isa : supported_isas()) {
    const auto step = cpu::make_product_step({graph, node, isa, Precision::kLow});
    const Array out = run_step(*step, inputs, {shape})[0];
    ASSERT_TRUE(is_near(out, expected)) << isa_name(isa);
    ASSERT_TRUE(run_step(*step, inputs, {shape}, 3)[0].values == out.values);
  }
}

// Operands [2, 1, m, k] and [1, 3, k, n].
void check_matmul(int64_t m, int64_t k, int64_t n) {
  const Array a = Array::random({2, 1, m, k});
  const Array b = Array::random({1, 3, k, n}, 2);
  std::vector<double> expected(6 * m * n);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    const int64_t batch = i / (m * n);
    for (int64_t j = 0; j < k; ++j) {
      expected[i] +=
          a.values[(batch / 3 * m + i / n % m) * k + j] * b.values[(batch % 3 * k + j) * n + i % n];
    }
  }
  expect_result(op::MatMul{}, {a, b}, {2, 3, m, n}, expected);
}

TEST(MatMul, BroadcastsBatchesOfAnySize) {
  check_matmul(1, 1, 1);
  check_matmul(2, 0, 3);
  check_matmul(5, 101, 17);
  check_matmul(14, 9, 131);
  check_matmul(295, 3, 5);
}

struct ConvCase {
  int64_t inputs = 1;  // Channels of a group.
  int64_t outputs = 1;
  int64_t groups = 1;
  Window window;
  std::array<int64_t, 2> size{7, 9};
};

// The definition: each tap joins a pixel of the wide picture to one of the narrow picture, which is
// the output of an ordinary convolution and the input of a transposed one.
std::vector<double> convolve(const op::Conv2d& conv, const Array& x,
                             const std::vector<int64_t>& shape) {
  const Window& w = conv.window;
  const std::vector<int64_t>& narrow = conv.transposed ? x.shape : shape;
  const std::vector<int64_t>& wide = conv.transposed ? shape : x.shape;
  const std::vector<float> weights = weights_of(*conv.filter.weight);
  const int64_t taps = w.kernel[0] * w.kernel[1];
  const int64_t per_group = wide[3] / conv.groups;
  std::vector<double> out(shape[0] * shape[1] * shape[2] * shape[3]);
  for (size_t i = 0; i < out.size(); ++i) out[i] = conv.filter.bias[i % shape[3]];
  for (int64_t pixel = 0; pixel < narrow[0] * narrow[1] * narrow[2]; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = pixel / narrow[2] % narrow[1] * w.stride[0] +
                          tap / w.kernel[1] * w.dilation[0] - w.pad_before[0].constant();
      const int64_t column = pixel % narrow[2] * w.stride[1] + tap % w.kernel[1] * w.dilation[1] -
                             w.pad_before[1].constant();
      if (row < 0 || row >= wide[1] || column < 0 || column >= wide[2]) continue;
      const int64_t other = (pixel / (narrow[1] * narrow[2]) * wide[1] + row) * wide[2] + column;
      for (int64_t pair = 0; pair < narrow[3] * per_group; ++pair) {
        const int64_t group = pair / per_group / (narrow[3] / conv.groups);
        const int64_t n = pixel * narrow[3] + pair / per_group;
        const int64_t m = other * wide[3] + group * per_group + pair % per_group;
        out[conv.transposed ? m : n] +=
            weights[pair * taps + tap] * x.values[conv.transposed ? n : m];
      }
    }
  }
  return out;
}

void check_conv(const ConvCase& c, bool transposed, bool quantised = false) {
  const Window& w = c.window;
  const int64_t rows = c.groups * (transposed ? c.inputs : c.outputs);
  const int64_t columns = (transposed ? c.outputs : c.inputs) * w.kernel[0] * w.kernel[1];
  const Matrix filter = quantised ? quantised_matrix(rows, columns, {.bits = 8, .block = columns})
                                  : float_matrix(rows, columns, Storage::kF16);
  const op::Conv2d conv{
      {std::make_shared<Matrix>(filter), Array::random({c.groups * c.outputs}).values},
      w,
      c.groups,
      transposed};
  std::vector<int64_t> shape{2, 0, 0, c.groups * c.outputs};
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t lost = (w.kernel[axis] - 1) * w.dilation[axis] + 1 -
                         w.pad_before[axis].constant() - w.pad_after[axis].constant();
    shape[axis + 1] = transposed ? (c.size[axis] - 1) * w.stride[axis] + lost
                                 : (c.size[axis] - lost) / w.stride[axis] + 1;
  }
  const Array x = Array::random({2, c.size[0], c.size[1], c.groups * c.inputs});
  expect_result(conv, {x}, shape, convolve(conv, x, shape));
}

TEST(Conv2d, GroupsStridesDilationsAndPadding) {
  const std::vector<Window> windows{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
                                    {{2, 3}, {2, 3}, {1, 2}, {0, 2}, {1, -1}},
                                    {{3, 1}, {4, 2}, {2, 1}, {3, 0}, {0, 0}},
                                    {{4, 4}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}};
  for (const bool transposed : {false, true}) {
    for (size_t i = 0; i < windows.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "window " << i << (transposed ? ", transposed" : ""));
      check_conv({3, 5, 1, windows[i]}, transposed);
      check_conv({2, 3, 3, windows[i]}, transposed, true);
      check_conv({1, 1, 19, windows[i]}, transposed);
      check_conv({1, 2, 4, windows[i]}, transposed);
    }
  }
}

TEST(Conv2d, SeveralStripsAndRunsOfPixels) {
  const Window same{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  check_conv({2, 133, 2, same, {3, 3}}, false);
  check_conv({2, 2, 1, same, {13, 17}}, false);
}

TEST(Conv2d, WinogradAtEveryEdgeOfATile) {
  for (const int64_t side : {1, 3, 4, 5, 6}) {
    check_conv({16, 3, 1, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, {side, 9 - side}}, false);
  }
  check_conv({21, 133, 1, {{3, 3}, {1, 1}, {1, 1}, {0, 2}, {0, 0}}, {5, 3}}, false, true);
  check_conv({17, 1, 1, {{3, 3}, {1, 1}, {1, 1}, {1, 0}, {3, 1}}, {25, 33}}, false);
}

TEST(Conv2d, WinogradWithSeveralSlabsAndNoBias) {
  constexpr int64_t kInputs = 1000;
  constexpr int64_t kOutputs = 260;
  const Matrix filter = float_matrix(kOutputs, kInputs * 9);
  const std::vector<float> weights = weights_of(filter);
  // One pixel meets only the middle tap.
  const Array x = Array::random({1, 1, 1, kInputs});
  std::vector<double> expected(kOutputs);
  for (int64_t i = 0; i < kOutputs * kInputs; ++i) {
    expected[i / kInputs] += weights[9 * i + 4] * x.values[i % kInputs];
  }
  expect_result(op::Conv2d{projection(filter), {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}}, {x},
                {1, 1, 1, kOutputs}, expected);
}

TEST(Conv2d, AFilterLargerThanOneSlab) {
  // Each group fills a panel of 4 MiB with its one output channel.
  check_conv({4096, 1, 5, {{4, 4}, {1, 1}, {1, 1}, {3, 3}, {0, 0}}, {1, 1}}, false);
}

}  // namespace
}  // namespace minnow::test
