minnow_library(load FOLDERS mnn_bundle checkpoint encoder faults gguf
  PUBLIC minnow_embed minnow_llm minnow_safetensors minnow_vision
  PRIVATE minnow_gguf minnow_mnn)
