#include "diffusion/illustrated_prefix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "compile/shared_prefix.h"
#include "diffusion/positions.h"

namespace minnow::diffusion {
namespace {

class PrefixRun {
 public:
  PrefixRun(const TransformerHalves& halves, const Device& device, int64_t all_rows,
            const Monitor& monitor)
      : device_(device),
        monitor_(monitor),
        all_rows_(all_rows),
        first_text_(device.compile(output_keys(halves.text))),
        later_text_(device.compile(input_keys(output_keys(halves.text)))),
        picture_(device.compile(input_keys(output_keys(halves.picture)))),
        keys_(first_text_.graph.outputs.size()) {}

  void add_text(const float* states, int64_t rows) {
    const RotationTable table = text_rotation(rows, position_);
    std::vector<const void*> inputs{&kNoNoise, table.cos.data(), table.sin.data(), states};
    const int64_t seen = rows_ + rows;
    std::vector<float> mask(rows * seen);
    for (int64_t row = 0; row < rows; ++row) {
      std::fill_n(mask.begin() + row * seen + rows_ + row + 1, rows - row - 1, -INFINITY);
    }
    inputs.push_back(mask.data());
    run(device_.exact(), rows_ == 0 ? first_text_ : later_text_, std::move(inputs), rows);
    position_ += rows;
  }

  void add_reference(const PlacedReference& reference) {
    RotationTable table;
    append_picture_rotation(table, reference.grid, position_);
    run(device_, picture_,
        {&kNoNoise, table.cos.data(), table.sin.data(), reference.latents.data()},
        reference.grid.pixels());
    position_ += positions_taken(reference.grid);
  }

  [[nodiscard]] std::vector<std::vector<float>> finish() { return std::move(keys_); }

 private:
  static constexpr float kNoNoise = 0;

  void run(const Device& device, const Program& program, std::vector<const void*> inputs,
           int64_t rows) {
    monitor_.report({kTask, rows_, all_rows_});
    for (const std::vector<float>& keys : keys_) inputs.push_back(keys.data());
    // The last block's attention is not needed, nor the earlier keys for the first rows.
    inputs.resize(program.graph.inputs.size());
    std::vector<int64_t> symbols{rows, rows_};
    symbols.resize(program.graph.symbols.size());
    const auto runner = device.load(program);
    device.run(*runner, {.symbols = symbols, .inputs = inputs, .cancel = monitor_.cancel});
    for (int output = 0; output < std::ssize(keys_); ++output) {
      const std::span<const float> added = runner->floats(output);
      keys_[output].reserve(std::ssize(added) / rows * all_rows_);
      keys_[output].insert(keys_[output].end(), added.begin(), added.end());
    }
    rows_ += rows;
    if (rows_ == all_rows_) monitor_.report({kTask, rows_, all_rows_});
  }

  static constexpr std::string_view kTask = "Preparing the edit";

  const Device& device_;
  const Monitor& monitor_;
  int64_t all_rows_;
  Program first_text_;
  Program later_text_;
  Program picture_;
  std::vector<std::vector<float>> keys_;
  int64_t rows_ = 0;
  int64_t position_ = 0;
};

}  // namespace

std::vector<std::vector<float>> prefix_keys(const TransformerHalves& halves, const Device& device,
                                            const IllustratedPrompt& prompt, int64_t text_width,
                                            const Monitor& monitor) {
  const int64_t text_rows = std::ssize(prompt.states) / text_width;
  int64_t all_rows = text_rows;
  for (const PlacedReference& reference : prompt.references) all_rows += reference.grid.pixels();
  PrefixRun run(halves, device, all_rows, monitor);
  int64_t row = 0;
  for (const PlacedReference& reference : prompt.references) {
    run.add_text(&prompt.states[row * text_width], reference.row - row);
    run.add_reference(reference);
    row = reference.row;
  }
  run.add_text(&prompt.states[row * text_width], text_rows - row);
  return run.finish();
}

}  // namespace minnow::diffusion
