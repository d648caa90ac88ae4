#include "diffusion/band_runner.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "compile/recognise.h"
#include "compile/rows.h"
#include "compile/stages.h"

namespace minnow::diffusion {
namespace {

Dim height_symbol() { return Dim::symbol(0, {1, kDefaultSymbolMax}); }

std::vector<int64_t> symbols_for(const Program& program, int64_t height, const Grid& grid) {
  std::vector<int64_t> symbols{height, grid.width};
  symbols.resize(program.graph.symbols.size());
  return symbols;
}

// A tensor [planes, rows, run].
struct Planes {
  int64_t planes = 0;
  int64_t run = 0;

  Planes(const Graph& graph, const Port& port, const Grid& grid) {
    const Shape& shape = graph.values[port.value].shape;
    const auto layout = row_layout(shape, height_symbol());
    if (!layout) {
      throw Error(ErrorCode::kUnsupported, "the decoder's tensor {} is not a picture",
                  to_string(shape));
    }
    const std::array symbols{grid.height, grid.width};
    planes = layout->outer.evaluate(symbols);
    run = layout->inner.evaluate(symbols);
  }

  [[nodiscard]] int64_t row_bytes() const { return planes * run * 4; }

  [[nodiscard]] std::vector<float> read_row(std::span<const float> tensor, int64_t row) const {
    std::vector<float> elements(planes * run);
    const int64_t plane_size = std::ssize(tensor) / planes;
    for (int64_t plane = 0; plane < planes; ++plane) {
      std::copy_n(&tensor[plane * plane_size + row * run], run, &elements[plane * run]);
    }
    return elements;
  }

  void write_row(std::span<const float> elements, std::span<float> tensor, int64_t row) const {
    const int64_t plane_size = std::ssize(tensor) / planes;
    for (int64_t plane = 0; plane < planes; ++plane) {
      std::copy_n(&elements[plane * run], run, &tensor[plane * plane_size + row * run]);
    }
  }
};

}  // namespace

// The rows that wait between stages during one run. Queue i feeds stage i; the last is the result.
class BandRunner::Flow {
 public:
  Flow(const BandRunner& owner, std::span<const float> input, const Grid& grid,
       const Monitor& monitor)
      : owner_(owner), grid_(grid), monitor_(monitor), queues_(owner.parts_.size() + 1) {
    const Graph& first = owner.parts_[0].program.graph;
    const Planes layout(first, first.inputs[0], grid);
    for (int64_t row = 0; row < grid.height; ++row)
      queues_[0].push_back(layout.read_row(input, row));
  }

  std::vector<float> take_result(int64_t row) {
    fill(queues_.size() - 1, row + 1);
    return std::move(queues_.back()[row]);
  }

 private:
  // Runs the stage before `queue` until the queue has had `rows` rows.
  void fill(size_t queue, int64_t rows) {
    while (std::ssize(queues_[queue]) < rows) run_band(queue - 1);
  }

  void run_band(size_t stage) {
    const Part& part = owner_.parts_[stage];
    const Graph& graph = part.program.graph;
    const int64_t halo = part.halo.value_or(0);
    const int64_t first = std::ssize(queues_[stage + 1]);
    const int64_t end = std::min(first + owner_.band_height(part, grid_), grid_.height);
    const int64_t top = std::max<int64_t>(first - halo, 0);
    const int64_t bottom = std::min(end + halo, grid_.height);
    fill(stage, bottom);

    const Planes in(graph, graph.inputs[0], grid_);
    std::vector<float> band(in.planes * (bottom - top) * in.run);
    for (int64_t row = top; row < bottom; ++row) {
      in.write_row(queues_[stage][row], band, row - top);
      if (row < end - halo || end == grid_.height) queues_[stage][row] = std::vector<float>();
    }
    const auto runner = owner_.device_.load(part.program);
    owner_.device_.run(*runner, {.symbols = symbols_for(part.program, bottom - top, grid_),
                                 .inputs = std::array<const void*, 1>{band.data()},
                                 .cancel = monitor_.cancel});
    band = std::vector<float>();
    const Planes out(graph, graph.outputs[0], grid_);
    for (int64_t row = first; row < end; ++row) {
      queues_[stage + 1].push_back(out.read_row(runner->floats(0), row - top));
    }
    rows_done_ += end - first;
    monitor_.report({"Decoding", rows_done_, grid_.height * std::ssize(owner_.parts_)});
  }

  const BandRunner& owner_;
  Grid grid_;
  const Monitor& monitor_;
  std::vector<std::vector<std::vector<float>>> queues_;  // A row that is no longer needed is empty.
  int64_t rows_done_ = 0;
};

BandRunner::BandRunner(Graph graph, Device device, int64_t arena_bytes)
    : device_(std::move(device)), arena_bytes_(arena_bytes) {
  if (!device_.fuse) {
    parts_.push_back({device_.compile(std::move(graph))});
  } else {
    std::vector<std::string> repeated_notes;
    graph = recognise(std::move(graph), repeated_notes);
    for (Stage& stage : split_into_stages(graph, height_symbol())) {
      parts_.push_back({device_.compile(std::move(stage.graph)), stage.halo});
    }
  }
  for (const Part& part : parts_) facts_.add(part.program);
}

int64_t BandRunner::band_height(const Part& part, const Grid& grid) const {
  if (!part.halo) return grid.height;
  for (int64_t bands = 1;; ++bands) {
    const int64_t height = ceil_div(grid.height, bands);
    const int64_t with_halo = std::min(height + *part.halo * (bands == 2 ? 1 : 2), grid.height);
    // Below twice the halo, most of the work would be repeated, for little memory saved.
    if (height <= std::max<int64_t>(2 * *part.halo, 1) ||
        part.program.arena_bytes(symbols_for(part.program, with_halo, grid)) <= arena_bytes_) {
      return height;
    }
  }
}

int64_t BandRunner::memory_needed(const Grid& grid) const {
  int64_t arena = 0;
  int64_t queued = 0;
  for (const Part& part : parts_) {
    const Graph& graph = part.program.graph;
    const int64_t height = band_height(part, grid);
    const int64_t with_halo = std::min(height + 2 * part.halo.value_or(0), grid.height);
    arena = std::max(arena, part.program.arena_bytes(symbols_for(part.program, with_halo, grid)));
    queued += with_halo * Planes(graph, graph.inputs[0], grid).row_bytes() +
              height * Planes(graph, graph.outputs[0], grid).row_bytes();
  }
  return arena + queued;
}

void BandRunner::run(std::span<const float> input, const Grid& grid, const Monitor& monitor,
                     FunctionRef<void(int64_t, std::span<const float>)> take) const {
  Flow flow(*this, input, grid, monitor);
  for (int64_t row = 0; row < grid.height; ++row) take(row, flow.take_result(row));
}

}  // namespace minnow::diffusion
