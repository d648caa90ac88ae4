// Times a Linear step, quantising and the last store included, for each row of the kernel table and
// each weight format. The weights come from memory, not from a cache, as they do in a model.

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/linear/linear_step.h"
#include "backends/cpu/linear/panels.h"
#include "base/checked.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "options.h"

namespace minnow::bench {
namespace {

constexpr int64_t kWeightBytes = 1 << 30;

struct Format {
  std::string_view name;
  Storage storage = Storage::kQuantised;
  int bits = 4;
  int64_t block = 64;
  Precision precision = Precision::kLow;
  cpu::Narrowing narrowing = cpu::Narrowing::kNone;
  bool meets_many_rows = false;
  const GroupFormat* groups = nullptr;
};

// Nothing is read from such groups: they only select the header.
constexpr GroupFormat kKQuant{"K", kernels::kFactorRun, 0, nullptr, nullptr};

// Blocks of 32 keep their fp32 scales, as those of an image model do.
constexpr std::array kFormats{
    Format{.name = "q4-128", .block = 128, .narrowing = cpu::Narrowing::kWords},
    Format{.name = "q4-64", .narrowing = cpu::Narrowing::kWords},
    Format{.name = "q4-32", .block = 32},
    Format{.name = "q8-64", .bits = 8, .narrowing = cpu::Narrowing::kHalves},
    Format{.name = "q4-k", .block = 32, .groups = &kKQuant},
    Format{.name = "q6-k", .bits = 6, .block = 16, .groups = &kKQuant},
    Format{.name = "q8-many", .bits = 8, .meets_many_rows = true},
    Format{.name = "16-many", .storage = Storage::kF16, .meets_many_rows = true},
    Format{.name = "q4-high", .precision = Precision::kHigh},
    Format{.name = "fp16", .storage = Storage::kF16},
    Format{.name = "bf16", .storage = Storage::kBf16}};

class Bench {
 public:
  Bench(int threads, int64_t inputs, int64_t outputs)
      : pool_(threads), inputs_(inputs), outputs_(outputs), weights_(kWeightBytes) {
    prefer_huge_pages(weights_.data(), kWeightBytes);
    // Whatever they are read as, these bits are ordinary numbers.
    pool_.run_ranges(kWeightBytes / 8, 1 << 20, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t i = begin; i < end; ++i) {
        weights_.as<uint64_t>()[i] =
            (i * 0x9E3779B97F4A7C15U & 0x8FFF8FFF8FFF8FFFU) | 0x3000300030003000U;
      }
    });
  }

  // "GB/s / GOPS", from the median time of a call.
  std::string measure(Isa isa, const Format& format, int64_t rows) {
    const Quantisation how{
        .bits = format.bits, .block = format.block, .has_offset = true, .groups = format.groups};
    const auto matrix =
        std::make_shared<Matrix>(Matrix{"", outputs_, inputs_, format.storage, {}, how});
    const int64_t bytes = cpu::packed_bytes(*matrix, format.narrowing);
    if (bytes > kWeightBytes) throw Error(ErrorCode::kInvalidArgument, "the matrix is too large");
    std::vector<float> x(rows * inputs_);
    std::vector<float> y(rows * outputs_);
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * 7919 % 1009) - 504;
    const cpu::Tensor in{x.data(), std::ssize(x)};
    const cpu::Tensor out{y.data(), std::ssize(y)};
    const std::array tensors{&in, &out};
    const op::Linear linear{{{matrix}}};

    std::vector<double> times;
    for (const Stopwatch all; times.size() < 3 || all.seconds() < 0.06;) {
      const auto step = cpu::make_linear_step(linear, isa, format.precision, [&](const Matrix&) {
        return cpu::PackedMatrix{cpu::panel_format(*matrix, format.narrowing),
                                 {matrix, next_weights(bytes)},
                                 format.meets_many_rows};
      });
      const Stopwatch watch;
      step->run({std::span(tensors).first(1), std::span(tensors).last(1), {}, {}, pool_, scratch_});
      times.push_back(watch.seconds());
    }
    std::ranges::sort(times);
    const double nanoseconds = times[times.size() / 2] * 1e9;
    return fmt::format("{:.1f} / {:.0f}", bytes / nanoseconds,
                       2 * rows * inputs_ * outputs_ / nanoseconds);
  }

 private:
  const std::byte* next_weights(int64_t bytes) {
    if (used_ + bytes > kWeightBytes) used_ = 0;
    return weights_.data() + std::exchange(used_, used_ + round_up(bytes, kCacheLine));
  }

  ThreadPool pool_;
  int64_t inputs_;
  int64_t outputs_;
  AlignedBuffer weights_;
  AlignedBuffer scratch_;
  int64_t used_ = 0;
};

// Whether `name` is in a list separated by commas; with no list, everything is.
bool is_chosen(std::optional<std::string_view> list, std::string_view name) {
  return !list || fmt::format(",{},", *list).find(fmt::format(",{},", name)) != std::string::npos;
}

void report(Options& options) {
  const int threads = options.count("--threads").value_or(default_thread_count());
  const int64_t inputs = round_up(options.count("--inputs").value_or(3072), 256);
  const int64_t outputs = options.count("--outputs").value_or(8192);
  const auto isas = options.text("--isa");
  const auto formats = options.text("--format");
  std::vector<int64_t> rows;
  while (const auto count = options.count("--rows")) rows.push_back(*count);
  if (rows.empty()) rows = {1, 2, 4, 8, 16, 256};
  options.finish();

  Bench bench(threads, inputs, outputs);
  fmt::print("GB/s / GOPS by rows: {} inputs, {} outputs, {} threads\n{:20}", inputs, outputs,
             threads, "");
  for (const int64_t count : rows) fmt::print("{:>13}", count);
  for (const Isa isa : supported_isas()) {
    for (const Format& format : kFormats) {
      if (!is_chosen(isas, isa_name(isa)) || !is_chosen(formats, format.name)) continue;
      fmt::print("\n{:12}{:8}", isa_name(isa), format.name);
      for (const int64_t count : rows) fmt::print("{:>13}", bench.measure(isa, format, count));
    }
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace minnow::bench

int main(int argc, char** argv) {
  return minnow::bench::run_main(argc, argv,
                                 "minnow-kernels [--threads N] [--isa A,B] [--format A,B] "
                                 "[--inputs N] [--outputs N] [--rows N]...",
                                 minnow::bench::report);
}
