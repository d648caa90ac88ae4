if(MINNOW_HUB)
  set(store store)
else()
  set(store store/absent)
endif()

minnow_library(engine FOLDERS ${store}
  PUBLIC minnow_llm minnow_load minnow_tune minnow_convert minnow_diffusion PRIVATE minnow_cpu minnow_opencl minnow_vulkan)
if(MINNOW_CODECS)
  target_link_libraries(minnow_engine PRIVATE minnow_codecs)
endif()
if(MINNOW_HUB)
  target_link_libraries(minnow_engine PRIVATE minnow_hub)
endif()
