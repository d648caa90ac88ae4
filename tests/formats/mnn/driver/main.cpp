// Runs an .mnn graph for the Python tests.
//
//   graph_driver MODE GRAPH FOLDER ROWS [NAME SHAPE]...
//
// FOLDER/inN holds the elements of the Nth input. A SHAPE is like 1,T=7,64, where T=7 is a symbol
// and its value. ROWS is the length of the pass's segment, or 0 for a stateless graph.
//
// The modes `fused` and `plain` write each output to FOLDER/outN and print its type and shape.
// `dump` prints the compiled graph. `mutate` tries damaged copies, and prints how many ran.

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "base/files.h"
#include "formats/mnn/model_file.h"

namespace minnow {
namespace {

struct Request {
  std::filesystem::path folder;
  int64_t rows = 0;
  std::vector<std::string> names;
  std::vector<std::string> shapes;
};

class Job {
 public:
  Job(const std::filesystem::path& graph, const std::filesystem::path& weights,
      const Request& request, bool fuse)
      : request_(request) {
    const mnn::ModelFile file(graph, weights);
    for (const std::string& shape : request.shapes) shapes_.push_back(parse_shape(shape));
    const auto bind = [&](const mnn::InputInfo& input) { return add_input(input); };
    const std::vector<ValueId> values = file.import_into(builder_, bind, file.outputs());
    for (size_t i = 0; i < values.size(); ++i) builder_.output(file.outputs()[i], values[i]);
    program_ = compile(builder_.finish(), {.fuse = fuse});
  }

  [[nodiscard]] const Graph& graph() const { return program_.graph; }
  [[nodiscard]] int64_t arena_bytes() const { return program_.arena_bytes(symbols_); }

  [[nodiscard]] std::unique_ptr<Runner> run(Backend& backend) const {
    const auto executable =
        backend.load(program_, {.precision = Precision::kHigh, .cache_type = CacheType::kF32});
    auto runner = executable->new_runner();
    const auto state = executable->new_state();
    const Segment segment{state.get(), request_.rows};
    std::vector<const void*> inputs;
    inputs.reserve(data_.size());
    for (const std::string& data : data_) inputs.push_back(data.data());
    runner->run({symbols_, inputs, std::span(&segment, request_.rows > 0 ? 1 : 0)});
    return runner;
  }

 private:
  Shape parse_shape(const std::string& text) {
    Shape shape;
    std::istringstream stream(text);
    for (std::string item; std::getline(stream, item, ',');) {
      const size_t equals = item.find('=');
      const int64_t value = std::stoll(item.substr(equals + 1));
      if (equals != std::string::npos && !named_.contains(item)) {
        named_[item] = builder_.symbol(item.substr(0, equals));
        symbols_.push_back(value);
      }
      shape.push_back(equals == std::string::npos ? value : named_[item]);
    }
    return shape;
  }

  ValueId add_input(const mnn::InputInfo& input) {
    for (size_t i = 0; i < request_.names.size(); ++i) {
      if (request_.names[i] != input.name) continue;
      data_.push_back(read_file(request_.folder / fmt::format("in{}", i)));
      return builder_.input(input.name, input.type, shapes_[i]);
    }
    throw Error(ErrorCode::kInvalidArgument, "no input '{}' was given", input.name);
  }

  const Request& request_;
  GraphBuilder builder_;
  std::map<std::string, Dim> named_;
  std::vector<int64_t> symbols_;
  std::vector<Shape> shapes_;
  std::vector<std::string> data_;
  Program program_;
};

// Without write_file's wait for the disk. Overwriting would make some file systems wait too.
void write_quickly(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void write_outputs(const Graph& graph, const Runner& runner, const std::filesystem::path& folder) {
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const bool floats = graph.values[graph.outputs[i].value].type == DType::kF32;
    write_quickly(folder / fmt::format("out{}", i),
                  floats ? std::as_bytes(runner.floats(i)) : std::as_bytes(runner.ints(i)));
    fmt::print("{} {}\n", floats ? "float32" : "int32", fmt::join(runner.shape(i), " "));
  }
}

std::string damage(std::string bytes, std::mt19937& random) {
  constexpr std::array<uint8_t, 8> kTelling{0, 1, 2, 3, 4, 0x7F, 0x80, 0xFF};
  if (random() % 16 == 0) return bytes.substr(0, random() % bytes.size());
  for (auto changes = 1 + random() % 2; changes > 0; --changes) {
    const size_t at = random() % bytes.size();
    const auto choice = random() % 4;
    if (choice == 0) {
      bytes.replace(at / 4 * 4, 4, 4, '\xFF');
    } else {
      bytes[at] = static_cast<char>(choice == 1 ? random() : kTelling[random() % kTelling.size()]);
    }
  }
  return bytes;
}

// Anything but a result or an Error about the model ends the program.
void mutate(const std::string& graph, const Request& request, Backend& backend) {
  constexpr int kCopies = 300;
  constexpr int64_t kMostBytes = 1 << 22;
  const std::string original = read_file(graph);
  const std::filesystem::path copy = request.folder / "damaged.mnn";
  std::mt19937 random(1);
  int ran = 0;
  for (int i = 0; i < kCopies; ++i) {
    const std::string bytes = damage(original, random);
    write_quickly(copy, std::as_bytes(std::span(bytes)));
    try {
      const Job job(copy, graph + ".weight", request, i % 2 == 0);
      if (job.arena_bytes() <= kMostBytes && job.run(backend) != nullptr) ++ran;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kInternal) throw;
    }
  }
  fmt::print("{} {}\n", ran, kCopies);
}

void run(const std::vector<std::string>& args) {
  Request request{args.at(2), std::stoll(args.at(3))};
  for (size_t i = 4; i < args.size(); i += 2) {
    request.names.push_back(args[i]);
    request.shapes.push_back(args.at(i + 1));
  }
  const auto backend = make_cpu_backend({.threads = 1});
  if (args[0] == "mutate") return mutate(args[1], request, *backend);
  const Job job(args[1], {}, request, args[0] != "plain");
  if (args[0] == "dump") return fmt::print("{}", job.graph().to_string());
  write_outputs(job.graph(), *job.run(*backend), request.folder);
}

}  // namespace
}  // namespace minnow

int main(int argc, char** argv) try {
  minnow::run({argv + 1, argv + argc});
  return 0;
} catch (const minnow::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
