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
      throw Error(ErrorCode::kUnsupported, "the VAE's tensor {} is not a picture",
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

// The rows that wait between stages during one run. Queue i feeds stage i.
class BandRunner::Flow {
 public:
  Flow(const BandRunner& owner, std::span<const float> input, const Grid& grid)
      : owner_(owner), grid_(grid), queues_(owner.parts_.size()) {
    const Graph& first = owner.parts_[0].program.graph;
    const Planes layout(first, first.inputs[0], grid);
    for (int64_t row = 0; row < grid.height; ++row)
      queues_[0].push_back(layout.read_row(input, row));
  }

  void run(const Band& band, const CancelToken* cancel, TakeRow take) {
    const Program& program = owner_.parts_[band.stage].program;
    const Planes in(program.graph, program.graph.inputs[0], grid_);
    const int64_t height = band.bottom - band.top;
    std::vector<float> tensor(in.planes * height * in.run);
    for (int64_t row = band.top; row < band.bottom; ++row) {
      in.write_row(queues_[band.stage][row], tensor, row - band.top);
      if (row < band.next_top) queues_[band.stage][row] = std::vector<float>();
    }
    const auto runner = owner_.device_.load(program);
    owner_.device_.run(*runner, {.symbols = symbols_for(program, height, grid_),
                                 .inputs = std::array<const void*, 1>{tensor.data()},
                                 .cancel = cancel});
    tensor = std::vector<float>();
    const Planes out(program.graph, program.graph.outputs[0], grid_);
    for (int64_t row = band.first; row < band.end; ++row) {
      std::vector<float> elements = out.read_row(runner->floats(0), row - band.top);
      if (band.stage + 1 == queues_.size()) {
        take(row, elements);
      } else {
        queues_[band.stage + 1].push_back(std::move(elements));
      }
    }
  }

 private:
  const BandRunner& owner_;
  Grid grid_;
  std::vector<std::vector<std::vector<float>>> queues_;  // A row that is no longer needed is empty.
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

std::vector<BandRunner::Band> BandRunner::schedule(const Grid& grid) const {
  std::vector<Band> bands;
  std::vector<int64_t> rows_made(parts_.size());
  // The last stage runs when it can; a stage that lacks rows gives way to the one before it.
  for (size_t stage = parts_.size() - 1; rows_made.back() < grid.height;) {
    const int64_t halo = parts_[stage].halo.value_or(0);
    Band band{.stage = stage, .first = rows_made[stage]};
    band.end = std::min(band.first + band_height(parts_[stage], grid), grid.height);
    band.top = std::max<int64_t>(band.first - halo, 0);
    band.bottom = std::min(band.end + halo, grid.height);
    band.next_top = band.end == grid.height ? band.end : std::max<int64_t>(band.end - halo, 0);
    if (stage > 0 && rows_made[stage - 1] < band.bottom) {
      --stage;
      continue;
    }
    bands.push_back(band);
    rows_made[stage] = band.end;
    stage = parts_.size() - 1;
  }
  return bands;
}

int64_t BandRunner::memory_needed(const Grid& grid) const {
  const auto row_bytes = [&](const Graph& graph, const Port& port) {
    return Planes(graph, port, grid).row_bytes();
  };
  const Graph& first = parts_[0].program.graph;
  int64_t queued = grid.height * row_bytes(first, first.inputs[0]);
  int64_t most = 0;
  for (const Band& band : schedule(grid)) {
    const Program& program = parts_[band.stage].program;
    const int64_t height = band.bottom - band.top;
    const int64_t in = row_bytes(program.graph, program.graph.inputs[0]);
    const int64_t made =
        (band.end - band.first) * row_bytes(program.graph, program.graph.outputs[0]);
    const int64_t arena = program.arena_bytes(symbols_for(program, height, grid));
    queued -= (band.next_top - band.top) * in;
    most = std::max(most, queued + arena + std::max(height * in, made));
    if (band.stage + 1 < parts_.size()) queued += made;
  }
  return most;
}

void BandRunner::run(std::string_view task, std::span<const float> input, const Grid& grid,
                     const Monitor& monitor, TakeRow take) const {
  Flow flow(*this, input, grid);
  Progress progress{task, 0, grid.height * std::ssize(parts_)};
  monitor.report(progress);
  for (const Band& band : schedule(grid)) {
    flow.run(band, monitor.cancel, take);
    progress.done += band.end - band.first;
    monitor.report(progress);
  }
}

}  // namespace minnow::diffusion
