minnow_library(image PUBLIC minnow_base)
if(MINNOW_CODECS)
  add_subdirectory(codecs)
endif()
