find_path(OPENCL_HEADERS CL/cl.h)
if(OPENCL_HEADERS)
  minnow_library(opencl PUBLIC minnow_gpu)
  target_include_directories(minnow_opencl SYSTEM PRIVATE ${OPENCL_HEADERS})
  minnow_embed_kernels(minnow_opencl
    ${CMAKE_COMMAND} -DIN=@SOURCE@ -DOUT=@OUT@ -DFOLDER=${PROJECT_SOURCE_DIR}/src/backends/gpu/kernels
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_source.cmake)
else()
  add_library(minnow_opencl STATIC absent/opencl_driver.cpp)
  target_link_libraries(minnow_opencl PUBLIC minnow_gpu)
endif()
