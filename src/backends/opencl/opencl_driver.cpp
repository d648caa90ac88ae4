#include "backends/opencl/opencl_driver.h"

#include <fmt/ranges.h>

#include <map>

#include "backends/opencl/kernel_objects.h"
#include "base/hash.h"

namespace minnow::gpu::opencl {
namespace {

const std::map<std::string_view, std::string_view>& kernel_sources() {
  static const std::map<std::string_view, std::string_view> sources{
#include "kernels.inc"
  };
  return sources;
}

uint64_t hash_of_sources() {
  uint64_t hash = 0;
  for (const auto& [name, source] : kernel_sources()) hash = hash_text(source, hash);
  return hash;
}

// Commands between two flushes. The device works on the first while the others are enqueued.
constexpr size_t kCommandsInFlush = 32;

struct ClBuffer final : Buffer {
  ClBuffer(int64_t bytes, Owned<cl_mem> owned, std::shared_ptr<const void> lent_by = nullptr)
      : Buffer(bytes), lender(std::move(lent_by)), memory(std::move(owned)) {}
  std::shared_ptr<const void> lender;
  Owned<cl_mem> memory;
  mutable Owned<cl_mem> image;  // A view, made when a kernel first asks for one.
};

cl_mem memory_of(const Buffer& buffer) { return static_cast<const ClBuffer&>(buffer).memory.get(); }

class ClDriver final : public Driver {
 public:
  ClDriver(FoundDevice device, const std::filesystem::path& cache_root)
      : device_(std::move(device)),
        cache_dir_(cache_folder(cache_root, info(), hash_of_sources())) {
    cl_int code = CL_SUCCESS;
    context_.reset(cl().CreateContext(nullptr, 1, &device_.id, nullptr, nullptr, &code));
    device_.check(code, "clCreateContext");
    queue_.reset(cl().CreateCommandQueue(context_.get(), device_.id, 0, &code));
    device_.check(code, "clCreateCommandQueue");
  }

  [[nodiscard]] const DeviceInfo& info() const override { return device_.info; }
  [[nodiscard]] const std::filesystem::path& cache_dir() const override { return cache_dir_; }

  [[nodiscard]] BufferPtr allocate(int64_t bytes) override {
    cl_int code = CL_SUCCESS;
    Owned<cl_mem> memory(
        cl().CreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &code));
    if (code == CL_OUT_OF_RESOURCES) throw out_of_memory(info(), "clCreateBuffer");
    device_.check(code, "clCreateBuffer");
    return std::make_shared<ClBuffer>(bytes, std::move(memory));
  }

  [[nodiscard]] BufferPtr borrow(std::span<const std::byte> bytes,
                                 std::shared_ptr<const void> owner) override {
    constexpr cl_mem_flags kFlags = CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS | CL_MEM_USE_HOST_PTR;
    Owned<cl_mem> memory(cl().CreateBuffer(context_.get(), kFlags, bytes.size(),
                                           const_cast<std::byte*>(bytes.data()), nullptr));
    if (!memory) return nullptr;
    return std::make_shared<ClBuffer>(std::ssize(bytes), std::move(memory), std::move(owner));
  }

  [[nodiscard]] bool allows(const Kernel& kernel) override {
    return static_cast<size_t>(kernel.threads) <= compiled(kernel).max_threads();
  }

  void run(const Batch& batch) override {
    try {
      size_t enqueued = 0;
      for (const Command& command : batch.commands) {
        std::visit([&](const auto& each) { enqueue(each, batch); }, command);
        if (++enqueued % kCommandsInFlush == 0) device_.check(cl().Flush(queue_.get()), "clFlush");
      }
    } catch (...) {
      // Transfers that are under way use the caller's memory.
      cl().Finish(queue_.get());
      throw;
    }
    device_.check(cl().Finish(queue_.get()), "clFinish");
  }

 private:
  void enqueue(const Upload& upload, const Batch& batch) {
    device_.check(
        cl().EnqueueWriteBuffer(queue_.get(), memory_of(*upload.to), CL_FALSE, 0, upload.bytes,
                                &batch.sent[upload.sent_at], 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
  }

  void enqueue(const Copy& copy, const Batch& /*batch*/) {
    device_.check(cl().EnqueueCopyBuffer(queue_.get(), memory_of(*copy.from), memory_of(*copy.to),
                                         copy.from_at, copy.to_at, copy.bytes, 0, nullptr, nullptr),
                  "clEnqueueCopyBuffer");
  }

  // The last read blocks, since only then does a driver have to report a kernel that failed.
  void enqueue(const Download& download, const Batch& batch) {
    const bool is_last = &download == std::get_if<Download>(&batch.commands.back());
    device_.check(
        cl().EnqueueReadBuffer(queue_.get(), memory_of(*download.from),
                               is_last ? CL_TRUE : CL_FALSE, download.from_at, download.to.size(),
                               download.to.data(), 0, nullptr, nullptr),
        "clEnqueueReadBuffer");
  }

  void enqueue(const Launch& launch, const Batch& batch) {
    KernelObjects& objects = compiled(launch.kernel);
    const size_t threads = launch.kernel.threads;
    if (threads > objects.max_threads()) {
      throw Error(
          ErrorCode::kUnsupported,
          "{} allows the {} kernel {} threads in a work-group, but it needs {}; use the CPU",
          info().name, launch.kernel.name, objects.max_threads(), threads);
    }
    KernelObjects::Bindings bindings;
    const std::array buffers = batch.bindings(launch);
    for (size_t i = 0; i < buffers.size(); ++i) {
      bindings.serials[i] = buffers[i]->serial();
      bindings.memories[i] = memory_of(*buffers[i]);
    }
    if (launch.kernel.image) bindings.memories.back() = image_of(*launch.inputs[1]);
    cl_kernel kernel = objects.prepare(launch, bindings);
    const size_t all_threads = threads * launch.groups;
    device_.check(cl().EnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &all_threads,
                                            &threads, 0, nullptr, nullptr),
                  "clEnqueueNDRangeKernel");
  }

  [[nodiscard]] cl_mem image_of(const Buffer& buffer) const {
    Owned<cl_mem>& image = static_cast<const ClBuffer&>(buffer).image;
    if (image) return image.get();
    const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT32};
    cl_image_desc shape{};
    shape.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    shape.image_width = buffer.bytes() / sizeof(cl_uint4);
    shape.buffer = memory_of(buffer);
    cl_int code = CL_SUCCESS;
    image.reset(
        cl().CreateImage(context_.get(), CL_MEM_READ_ONLY, &format, &shape, nullptr, &code));
    device_.check(code, "clCreateImage");
    return image.get();
  }

  [[nodiscard]] KernelObjects& compiled(const Kernel& kernel) {
    if (const auto known = kernels_.find(kernel); known != kernels_.end()) return known->second;
    return kernels_.try_emplace(kernel, device_, compile(kernel)).first->second;
  }

  [[nodiscard]] Owned<cl_program> compile(const Kernel& kernel) const {
    const std::string entry = fmt::format("{}-{}-{}{}", kernel.name, fmt::join(kernel.variant, "-"),
                                          kernel.threads, kernel.image ? "-image" : "");
    Owned<cl_program> program;
    if (const auto binary = read_cached(cache_dir_, entry)) program = load_binary(*binary);
    if (!program) {
      program = build_source(kernel);
      if (!cache_dir_.empty()) write_cached(cache_dir_, entry, binary_of(program.get()));
    }
    return program;
  }

  [[nodiscard]] bool build(cl_program program, const std::string& options) const {
    return cl().BuildProgram(program, 1, &device_.id, options.c_str(), nullptr, nullptr) ==
           CL_SUCCESS;
  }

  // Null if the driver refuses it.
  [[nodiscard]] Owned<cl_program> load_binary(const std::string& binary) const {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    Owned<cl_program> program(cl().CreateProgramWithBinary(context_.get(), 1, &device_.id, &size,
                                                           &bytes, nullptr, nullptr));
    return program && build(program.get(), "") ? std::move(program) : nullptr;
  }

  [[nodiscard]] Owned<cl_program> build_source(const Kernel& kernel) const {
    const std::string_view source = kernel_sources().at(kernel.name);
    const char* text = source.data();
    const size_t size = source.size();
    cl_int code = CL_SUCCESS;
    Owned<cl_program> program(cl().CreateProgramWithSource(context_.get(), 1, &text, &size, &code));
    device_.check(code, "clCreateProgramWithSource");
    const bool is_extended = kernel.name.ends_with("_dots") || kernel.name.ends_with("_subgroups");
    std::string options = fmt::format("-cl-std=CL{} -w -DOPENCL -DTHREADS={}",
                                      is_extended ? "3.0" : "1.2", kernel.threads);
    for (size_t i = 0; i < kernel.variant.size(); ++i) {
      options += fmt::format(" -DVARIANT_{}={}", i, kernel.variant[i]);
    }
    if (kernel.image) options += " -DIN1_IMAGE";
    if (build(program.get(), options)) return program;

    size_t log_size = 0;
    cl().GetProgramBuildInfo(program.get(), device_.id, CL_PROGRAM_BUILD_LOG, 0, nullptr,
                             &log_size);
    std::string log(log_size, '\0');
    cl().GetProgramBuildInfo(program.get(), device_.id, CL_PROGRAM_BUILD_LOG, log_size, log.data(),
                             nullptr);
    throw Error(ErrorCode::kUnsupported, "{} cannot compile the {} kernel: {:.1000}", info().name,
                kernel.name, log.c_str());
  }

  // Empty if the driver gives none.
  [[nodiscard]] static std::string binary_of(cl_program program) {
    size_t size = 0;
    cl().GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
    std::string binary(size, '\0');
    char* bytes = binary.data();
    const cl_int code = cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(char*),
                                            static_cast<void*>(&bytes), nullptr);
    return code == CL_SUCCESS ? binary : "";
  }

  FoundDevice device_;
  std::filesystem::path cache_dir_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
  std::map<Kernel, KernelObjects> kernels_;
};

}  // namespace
}  // namespace minnow::gpu::opencl

namespace minnow::gpu {

Api opencl_api() {
  return {"opencl", [] { return infos_of(opencl::find_devices()); },
          [](size_t device, const std::filesystem::path& cache_root) -> std::shared_ptr<Driver> {
            return std::make_shared<opencl::ClDriver>(opencl::find_devices().at(device),
                                                      cache_root);
          }};
}

}  // namespace minnow::gpu
