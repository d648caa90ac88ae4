#include "harness.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "backends/gpu/driver_support.h"
#include "backends/opencl/opencl_driver.h"
#include "backends/vulkan/vulkan_driver.h"
#include "base/environment.h"
#include "base/half.h"

namespace minnow::gpu {
namespace {

Bytes stored(Floats values, float factor, Storage storage) {
  std::vector<uint16_t> narrow;
  for (float& value : values) {
    value *= factor;
    narrow.push_back(storage == Storage::kF16 ? float_to_half(value) : float_to_bfloat(value));
  }
  return storage == Storage::kF32 ? Bytes(std::move(values)) : Bytes(std::move(narrow));
}

// Tests share a driver, so that each kernel is compiled once. It closes before `main` returns,
// since by the time of exit handlers Oclgrind has destroyed its thread-local state.
struct SharedDrivers : testing::Environment {
  static inline std::map<std::string, std::shared_ptr<Driver>> by_name;
  void TearDown() override { by_name.clear(); }
};

[[maybe_unused]] const auto* const kClosesDrivers =
    testing::AddGlobalTestEnvironment(new SharedDrivers);

}  // namespace

SpyDriver::SpyDriver(std::shared_ptr<Driver> inner)
    : claims(inner ? inner->info()
                   : DeviceInfo{"vulkan", "Idle", "1", DeviceKind::kSoftware, 1 << 30, 128 << 20,
                                256}),
      inner_(std::move(inner)) {}

BufferPtr SpyDriver::allocate(int64_t bytes) {
  EXPECT_LE(bytes, claims.max_buffer_bytes);
  if (allocations_left-- <= 0) throw out_of_memory(claims, "allocate");
  ++counts.allocations;
  if (!inner_) return std::make_shared<Buffer>(bytes);
  BufferPtr buffer = inner_->allocate(bytes);
  new_buffers_.push_back(buffer);
  return buffer;
}

void SpyDriver::spoil_new_buffers() {
  Batch batch;
  for (const std::weak_ptr<Buffer>& each : new_buffers_) {
    const BufferPtr buffer = each.lock();
    if (!buffer) continue;
    batch.sent.resize(std::max<size_t>(batch.sent.size(), buffer->bytes()), std::byte{0xFF});
    batch.commands.emplace_back(Upload{buffer, 0, buffer->bytes()});
  }
  if (!batch.commands.empty()) inner_->run(batch);
  new_buffers_.clear();
}

BufferPtr SpyDriver::borrow(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  BufferPtr buffer = inner_ ? inner_->borrow(bytes, std::move(owner)) : nullptr;
  if (buffer) counts.borrowed += buffer->bytes();
  return buffer;
}

bool SpyDriver::allows(const Kernel& kernel) {
  return kernel.threads <= kernel_threads && (!inner_ || inner_->allows(kernel));
}

void SpyDriver::run(const Batch& batch) {
  if (submissions_left-- <= 0) throw device_failure(claims, "run", -4);
  ++counts.submissions;
  counts.bytes += std::ssize(batch.sent);
  counts.sent += std::ssize(batch.sent);
  for (const Command& command : batch.commands) {
    if (const auto* launch = std::get_if<Launch>(&command)) {
      EXPECT_LE(launch->kernel.threads, std::min(kernel_threads, claims.max_threads));
      ++counts.launches;
      counts.images += launch->kernel.image ? 1 : 0;
      ++counts.kernels[launch->kernel.name];
      for (const BufferPtr& buffer : launch->inputs) counts.bytes += buffer ? buffer->bytes() : 0;
      for (const BufferPtr& buffer : launch->outputs) counts.bytes += buffer ? buffer->bytes() : 0;
    } else if (const auto* download = std::get_if<Download>(&command)) {
      counts.downloads += download->from != batch.status ? 1 : 0;
      counts.bytes += std::ssize(download->to);
      counts.received += std::ssize(download->to);
      std::ranges::fill(download->to, std::byte{});
    } else if (const auto* copy = std::get_if<Copy>(&command)) {
      counts.bytes += 2 * copy->bytes;
    }
  }
  if ((on_batch && !on_batch(batch)) || !inner_) return;
  spoil_new_buffers();
  inner_->run(batch);
}

std::shared_ptr<Backend> trusting(const std::shared_ptr<SpyDriver>& driver,
                                  std::string_view variants) {
  const DeviceKind kind = std::exchange(driver->claims.kind, DeviceKind::kSoftware);
  write_cached(driver->cache_dir(), "variants", variants);
  std::shared_ptr<Backend> backend = make_gpu_backend(driver, 1);
  driver->claims.kind = kind;
  return backend;
}

std::string name_of_variants(const testing::TestParamInfo<std::string>& each) {
  const size_t first = each.param.find(' ');
  if (first == std::string::npos) return each.param;
  return each.param.substr(0, first) + "_" + each.param.substr(each.param.rfind('-') + 1);
}

std::shared_ptr<Driver> OnDevice::open(const std::filesystem::path& cache_root) const {
  const Api api = GetParam().starts_with("opencl") ? opencl_api() : vulkan_api();
  return api.open(best_device(api.list_devices()), cache_root);
}

void OnDevice::SetUp() {
  const std::string name = GetParam().substr(0, GetParam().find(' '));
  if (environment("MINNOW_TEST_BACKENDS").value_or("").find(name) == std::string::npos) {
    GTEST_SKIP() << "MINNOW_TEST_BACKENDS does not name it";
  }
  std::shared_ptr<Driver>& driver = SharedDrivers::by_name[name];
  if (!driver) driver = open({});
  driver_ = std::make_shared<SpyDriver>(driver);
  variants_ = variants_of(GetParam().substr(name.size()));
  if (!offers(driver->info(), variants_)) {
    ASSERT_FALSE(environment("MINNOW_TEST_SKIPS_NOTHING")) << "the driver lacks a feature";
    GTEST_SKIP() << "the driver lacks a feature";
  }
  backend_ = trusting(driver_, to_words(variants_));
}

Loaded::Loaded(Backend& backend, const Graph& graph, LoadOptions options, Precision precision) {
  options.precision = precision;
  executable = backend.load(compile(graph, {.targets = backend.targets()}), options);
  runner = executable->new_runner();
}

std::vector<Floats> Loaded::run(int64_t rows, const std::vector<test::Elements>& inputs,
                                const std::vector<Segment>& segments) {
  return test::run_pass(*runner, executable->program().graph, {rows}, inputs, segments);
}

ValueId Case::given(test::Elements elements, const Shape& shape) {
  const DType type = std::holds_alternative<Floats>(elements) ? DType::kF32 : DType::kI32;
  inputs.push_back(std::move(elements));
  return input(std::to_string(inputs.size()), type, shape);
}

ValueId Case::random(const Shape& shape) {
  return given(test::random_floats(product(shape).constant(), inputs.size()), shape);
}

testing::AssertionResult agree(const std::vector<Floats>& actual,
                               const std::vector<Floats>& expected, float tolerance) {
  for (size_t output = 0; output < expected.size(); ++output) {
    if (actual.at(output).size() != expected[output].size()) {
      return testing::AssertionFailure() << "output " << output << " has another size";
    }
    for (size_t i = 0; i < expected[output].size(); ++i) {
      const float a = actual[output][i];
      const float b = expected[output][i];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (std::isfinite(b) && std::abs(a - b) <= tolerance * std::max(1.0F, std::abs(b))) continue;
      return testing::AssertionFailure()
             << "element " << i << " of output " << output << " is " << a << ", not " << b;
    }
  }
  return testing::AssertionSuccess();
}

Projection quantised(int64_t outputs, int64_t inputs, Quantisation how, uint32_t seed) {
  std::vector<uint8_t> stream(outputs * inputs);
  std::ranges::generate(stream, std::mt19937(seed));
  const int64_t scales = outputs * inputs / how.block * (how.has_offset ? 2 : 1);
  const float size =
      1 / std::sqrt(static_cast<float>(inputs)) / static_cast<float>(1 << how.level_bits());
  how.scales = stored(test::random_floats(scales, seed), 4 * size, how.scale_storage);
  return {std::make_shared<Matrix>(Matrix{"quantised", outputs, inputs, Storage::kQuantised,
                                          Bytes(std::move(stream)), how}),
          test::random_floats(outputs, seed + 1)};
}

Projection unquantised(int64_t outputs, int64_t inputs, Storage storage, uint32_t seed) {
  const float size = 1 / std::sqrt(static_cast<float>(inputs));
  return {std::make_shared<Matrix>(
      Matrix{"plain", outputs, inputs, storage,
             stored(test::random_floats(outputs * inputs, seed), size, storage)})};
}

}  // namespace minnow::gpu
