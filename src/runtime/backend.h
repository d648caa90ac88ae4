#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/memory.h"
#include "base/monitor.h"
#include "compile/program.h"

// The interface that a device implements.

namespace minnow {

enum class Precision : uint8_t {
  kHigh,  // Dequantised weights times fp32 activations: the reference.
  kLow,   // Activations may be quantised to int8 for each block of a quantised weight.
};

enum class CacheType : uint8_t { kF32, kF16, kI8 };

/// A piece of a state's memory. States that share it give the same id, for as long as they hold it.
struct MemoryBlock {
  const void* id = nullptr;
  int64_t bytes = 0;
};

/// A cache that frees the rows behind its sliding window keeps this many more, to be rewound by.
constexpr int64_t kRowsBehindWindow = 256;

/// A state as plain bytes, which suit only a state of the same program, device and options. The
/// buffers are never written to again.
struct StateImage {
  using Buffer = std::shared_ptr<AlignedBuffer>;
  static constexpr int64_t kPageRows = 64;

  /// The caches that keep every row, from row 0; empty if there are none. A page depends only on
  /// the rows up to its end, so it also serves any other state that has taken those in.
  std::vector<Buffer> pages;
  /// The rest, which is recurrent state and sliding windows; empty if there is none. It was taken
  /// at `length`, and serves any length from `shortest` to that.
  std::vector<Buffer> snapshot;
  int64_t length = 0;
  int64_t shortest = 0;
};

/// What a program remembers of one conversation: keys and values, convolution windows and recurrent
/// matrices. It may outlive its Executable. One thread at a time may use it.
class State {
 public:
  virtual ~State() = default;

  /// The rows that it has taken in.
  [[nodiscard]] virtual int64_t length() const = 0;

  /// An independent copy, which is also how a checkpoint is made. The two share some memory
  /// that neither has changed since; memory() tells which.
  [[nodiscard]] virtual std::unique_ptr<State> fork() = 0;

  /// Any state can go back to 0, or by the tentative rows of its latest pass. Keys and values can
  /// be cut to any length; but if they slide, only up to kRowsBehindWindow from the longest is
  /// certain.
  [[nodiscard]] virtual bool can_rewind(int64_t length) const = 0;
  /// Afterwards it is, bit for bit, as if it had only ever taken in `length` rows.
  virtual void rewind(int64_t length) = 0;

  /// Takes now the memory for `length` rows, so that passes up to there allocate nothing, except
  /// for a sliding window that has no page of its own to reuse.
  virtual void reserve(int64_t length) = 0;

  /// All that it holds on its device, with any room that it has not filled.
  [[nodiscard]] virtual std::vector<MemoryBlock> memory() const = 0;

  /// All that determines later results, in a form that is good only for comparing two states.
  [[nodiscard]] virtual std::vector<std::byte> contents() = 0;

  // These two throw kUnsupported on a device other than the CPU.

  /// The length must be positive. The image shares the state's memory, as a fork does.
  [[nodiscard]] virtual StateImage save();
  /// Becomes the first `length` rows of the state that was saved. A null page stands for a whole
  /// one that this state has already. If it throws, as when the image does not fit, nothing has
  /// changed.
  virtual void restore(const StateImage& image, int64_t length);
};

/// The consecutive rows of a pass that belong to one conversation.
struct Segment {
  State* state = nullptr;
  int64_t rows = 0;
  int64_t tentative_rows = 0;  // How many of the last rows may be rewound; fewer than `rows`.
  /// How many of the last rows attend to each other in both directions, as a picture's may. A
  /// sliding window still hides what lies too far behind a row.
  int64_t mutual_rows = 0;
};

/// One run of a program. Prefill, decoding, verification and batching differ only in its segments.
struct Pass {
  std::span<const int64_t> symbols;  // By SymbolId. Those read from data may be left off the end.
  std::span<const void* const> inputs;  // As Graph::inputs: dense floats or int32, in host memory.
  std::span<const Segment> segments;    // In row order, each with its own state; none if stateless.
  const CancelToken* cancel = nullptr;  // Looked at between steps.
};

struct StepTiming {
  std::string op;  // The kind of step; steps of one kind are summed.
  int64_t calls = 0;
  double seconds = 0;
};

/// The arena and scratch memory for running one Executable. One thread at a time may use it.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Advances each segment's state by its rows. A pass no larger than an earlier one allocates
  /// nothing, except as a state grows. If it throws, each state is as it was before; but recurrent
  /// state that it had begun to change is emptied, so read length() again.
  virtual void run(const Pass& pass) = 0;

  /// An output of the latest pass, by its place in Graph::outputs, valid until the next pass.
  [[nodiscard]] virtual std::span<const float> floats(int output) const = 0;
  [[nodiscard]] virtual std::span<const int32_t> ints(int output) const = 0;
  [[nodiscard]] virtual std::span<const int64_t> shape(int output) const = 0;

  /// While on, every step is timed. Each call returns the totals since the last.
  virtual std::vector<StepTiming> profile(bool on) = 0;
};

/// A loaded program with its weights. It is immutable, so any number of threads may share it.
class Executable {
 public:
  virtual ~Executable() = default;

  [[nodiscard]] virtual const Program& program() const = 0;
  [[nodiscard]] virtual std::unique_ptr<State> new_state() const = 0;
  /// The runner keeps what it needs of the executable alive.
  [[nodiscard]] virtual std::unique_ptr<Runner> new_runner() const = 0;
};

struct LoadOptions {
  Precision precision = Precision::kLow;
  CacheType cache_type = CacheType::kF16;
  /// Where packed weights are kept between runs. Empty or unwritable: they are packed in memory.
  std::filesystem::path cache_dir;
  /// Keep no packed copy: pack from the source's mapping during each pass. For passes of many rows.
  bool stream_weights = false;
  /// At low precision, let the CPU round the inputs of 8-bit weights a little more coarsely where
  /// that is faster. It costs nothing where a few large inputs set the scale anyway.
  bool coarser_inputs = false;
  /// Passes have dozens of rows or more. At low precision the CPU may then round float and 8-bit
  /// weights and their inputs to 16-bit integers, which is slow for fewer.
  bool many_rows = false;
  Monitor monitor;
};

/// For each cache that can free its old rows, by op::Attention::cache: the longest window of the
/// ops that read it.
[[nodiscard]] std::map<int, int64_t> sliding_caches(const Graph& graph);

/// The bytes that a state needs.
struct StateSize {
  int64_t fixed = 0;
  int64_t per_row = 0;
  int64_t sliding_per_row = 0;  // The part of `per_row` that is freed behind the window.
  int64_t window = 0;           // The longest of those caches'; 0 if there are none.

  [[nodiscard]] int64_t kept_per_row() const { return per_row - sliding_per_row; }
  /// Between two passes.
  [[nodiscard]] int64_t bytes_at(int64_t length) const;
};

[[nodiscard]] StateSize state_size(const Graph& graph, CacheType cache_type);

class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu", "opencl" or "vulkan".
  [[nodiscard]] virtual std::string name() const = 0;
  /// The instruction set or the device in use.
  [[nodiscard]] virtual std::string device() const = 0;
  [[nodiscard]] virtual int threads() const = 0;
  /// The memory that is left for states on its device.
  [[nodiscard]] virtual int64_t free_bytes() const = 0;

  /// For CompileOptions::targets.
  [[nodiscard]] virtual std::vector<Target> targets() const = 0;

  /// Passes of all the executables of one back end take turns on its threads, between steps.
  [[nodiscard]] virtual std::shared_ptr<const Executable> load(Program program,
                                                               const LoadOptions& options) = 0;

  /// Calls `work`, whose passes no other thread's may come between where the device can see to
  /// that. It must be brief, and must not wait for a thread that runs passes.
  virtual void in_one_turn(FunctionRef<void()> work) { work(); }
};

}  // namespace minnow
