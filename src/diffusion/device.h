#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "formats/mnn/model_file.h"

namespace minnow::diffusion {

/// Where and how the networks run.
struct Device {
  std::shared_ptr<Backend> backend;
  Precision precision = Precision::kLow;
  bool fuse = true;  // Without it every op runs plainly, on all rows and on the whole picture.
  /// If set, it is given the time in each kind of op after every pass.
  std::function<void(const std::vector<StepTiming>&)> on_timings;

  /// The same device at high precision, for the prompt: its few rows run once, and every step
  /// inherits their errors.
  [[nodiscard]] Device exact() const { return {backend, Precision::kHigh, fuse, on_timings}; }

  [[nodiscard]] Program compile(Graph graph) const;
  /// The weights stay in their file's mapping, and the runner is all that keeps them loaded.
  [[nodiscard]] std::unique_ptr<Runner> load(Program program) const;
  void run(Runner& runner, const Pass& pass) const;
};

class NetworkFacts {
 public:
  int64_t parameters = 0;  // In its layers' matrices.
  std::string weights;     // How most of them are stored: "fp16", "int4" and so on.
  int attention_layers = 0;
  std::vector<std::string> notes;  // What did not fuse, and why.

  /// Counts in a program that is the network, or one part of it.
  void add(const Program& program);

 private:
  std::map<std::string, int64_t> parameters_by_format_;
};

/// Finishes `builder` with the file's graph, which has the one output `output`. `inputs` has a
/// value for each of the file's inputs, by name.
[[nodiscard]] Graph import_network(const mnn::ModelFile& file, GraphBuilder& builder,
                                   const std::map<std::string, ValueId>& inputs,
                                   const std::string& output);

/// Throws kNumeric, saying that `what` holds a NaN or an infinity, if it does.
void require_finite(std::span<const float> values, std::string_view what);

/// Cosines and sines [rows, columns], built a group of columns at a time.
struct RotationTable {
  std::vector<float> cos;
  std::vector<float> sin;

  /// Adds the angles position / base^(j / count), for j below `count`, computed in fp32.
  void append(int64_t position, float base, int count);
};

}  // namespace minnow::diffusion
