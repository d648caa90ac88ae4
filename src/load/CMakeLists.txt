minnow_library(load FOLDERS mnn_bundle checkpoint faults
  PUBLIC minnow_llm minnow_safetensors minnow_vision
  PRIVATE minnow_mnn)
