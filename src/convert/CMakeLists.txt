minnow_library(convert
  PUBLIC minnow_llm
  PRIVATE minnow_cpu minnow_kernels minnow_mnn minnow_safetensors)
