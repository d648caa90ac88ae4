#include "backends/vulkan/pipelines.h"

#include <algorithm>
#include <utility>

#include "backends/vulkan/matrix_types.h"
#include "base/hash.h"

namespace minnow::gpu::vulkan {
namespace {

constexpr const char* kCacheEntry = "pipelines";
constexpr VkFlags kFullSubgroups = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;

struct PushConstants {
  int32_t first_group;
  std::array<std::byte, kParameterBytes> parameters;
};

struct Module {
  std::string_view name;
  std::initializer_list<uint32_t> words;
};

const Module kModules[] = {
#include "kernels.inc"
};

uint64_t hash_of_modules() {
  uint64_t hash = 0;
  for (const Module& module : kModules)
    hash = hash_bytes(std::as_bytes(std::span(module.words)), hash);
  return hash;
}

}  // namespace

Pipelines::Pipelines(const Context& context, const std::filesystem::path& cache_root)
    : context_(context), cache_dir_(cache_folder(cache_root, context.info, hash_of_modules())) {
  std::array<VkDescriptorSetLayoutBinding, kBindings> bindings{};
  for (uint32_t i = 0; i < kBindings; ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo set_info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = kBindings,
      .pBindings = bindings.data()};
  set_layout_ = MINNOW_VK_CREATE(context, DescriptorSetLayout, set_info);

  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(PushConstants)};
  const VkPipelineLayoutCreateInfo layout_info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .setLayoutCount = 1,
      .pSetLayouts = &set_layout_.get(),
      .pushConstantRangeCount = 1,
      .pPushConstantRanges = &range};
  layout_ = MINNOW_VK_CREATE(context, PipelineLayout, layout_info);

  const std::string saved = read_cached(cache_dir_, kCacheEntry).value_or("");
  saved_bytes_ = saved.size();
  const VkPipelineCacheCreateInfo cache_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = saved.size(),
                                             .pInitialData = saved.data()};
  cache_ = MINNOW_VK_CREATE(context, PipelineCache, cache_info);
}

Owned<VkPipeline> Pipelines::compile(const Kernel& kernel) {
  const Module* found = std::ranges::find(kModules, kernel.name, &Module::name);
  MINNOW_ASSERT(found != std::end(kModules));
  const bool has_matrices = kernel.name == "gemm_matrices";
  const std::vector<uint32_t> words =
      has_matrices ? complete_matrix_types(found->words, context_.info.matrix_side)
                   : std::vector(found->words);
  const VkShaderModuleCreateInfo module_info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = words.size() * sizeof(uint32_t),
                                             .pCode = words.data()};
  const auto module = MINNOW_VK_CREATE(context_, ShaderModule, module_info);

  // The variant, and then the threads both as a constant and as the work-group's size.
  std::array<int, std::tuple_size_v<decltype(kernel.variant)> + 2> constants{};
  constants.fill(kernel.threads);
  std::ranges::copy(kernel.variant, constants.begin());
  std::array<VkSpecializationMapEntry, constants.size()> entries{};
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * 4, 4};
  const VkSpecializationInfo specialisation{entries.size(), entries.data(), sizeof constants,
                                            constants.data()};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = has_matrices ? kFullSubgroups : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main",
                .pSpecializationInfo = &specialisation},
      .layout = layout_.get()};
  VkPipeline pipeline{};
  context_.check(
      vk().CreateComputePipelines(context_.device, cache_.get(), 1, &info, nullptr, &pipeline),
      "vkCreateComputePipelines");
  unsaved_ = true;
  return {context_, pipeline, vk().DestroyPipeline};
}

void Pipelines::record(VkCommandBuffer commands, const Batch& batch, const Launch& launch,
                       VkDescriptorSet set) {
  auto pipeline = pipelines_.find(launch.kernel);
  if (pipeline == pipelines_.end())
    pipeline = pipelines_.emplace(launch.kernel, compile(launch.kernel)).first;

  std::array<VkDescriptorBufferInfo, kBindings> buffers{};
  std::ranges::transform(batch.bindings(launch), buffers.begin(), [](const Buffer* buffer) {
    return VkDescriptorBufferInfo{VulkanBuffer::handle_of(*buffer), 0, VK_WHOLE_SIZE};
  });
  // One write runs on through the bindings.
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .descriptorCount = kBindings,
                                   .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                   .pBufferInfo = buffers.data()};
  vk().UpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);

  const PushConstants pushed{launch.first_group, launch.parameters};
  vk().CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->second.get());
  vk().CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_.get(), 0, 1, &set, 0,
                             nullptr);
  vk().CmdPushConstants(commands, layout_.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed,
                        &pushed);
  vk().CmdDispatch(commands, launch.groups, 1, 1);
}

void Pipelines::save() {
  if (!std::exchange(unsaved_, false)) return;
  size_t size = 0;
  vk().GetPipelineCacheData(context_.device, cache_.get(), &size, nullptr);
  if (size == saved_bytes_) return;
  std::string data(size, '\0');
  if (vk().GetPipelineCacheData(context_.device, cache_.get(), &size, data.data()) == VK_SUCCESS) {
    data.resize(size);
    write_cached(cache_dir_, kCacheEntry, data);
    saved_bytes_ = size;
  }
}

}  // namespace minnow::gpu::vulkan
