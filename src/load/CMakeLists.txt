minnow_library(load FOLDERS mnn_bundle checkpoint encoder faults
  PUBLIC minnow_embed minnow_llm minnow_safetensors minnow_vision
  PRIVATE minnow_mnn)
