find_path(VULKAN_HEADERS vulkan/vulkan_core.h)
find_program(GLSLC glslc)
if(VULKAN_HEADERS AND GLSLC)
  minnow_library(vulkan PUBLIC minnow_gpu)
  target_include_directories(minnow_vulkan SYSTEM PRIVATE ${VULKAN_HEADERS})
  # Drivers optimise after they have the variant's constants, which is when it pays.
  minnow_embed_kernels(minnow_vulkan
    ${GLSLC} -fshader-stage=compute -std=450core --target-env=vulkan@VULKAN@ -O0 -mfmt=c
    -I ${PROJECT_SOURCE_DIR}/src/backends/gpu/kernels @SOURCE@ -o @OUT@)
else()
  add_library(minnow_vulkan STATIC absent/vulkan_driver.cpp)
  target_link_libraries(minnow_vulkan PUBLIC minnow_gpu)
endif()
