minnow_library(api PUBLIC minnow_llm PRIVATE minnow_cpu)
if(MINNOW_CODECS)
  target_link_libraries(minnow_api PRIVATE minnow_codecs)
endif()
