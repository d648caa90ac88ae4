minnow_library(convert FOLDERS diffusion
  PUBLIC minnow_llm
  PRIVATE minnow_cpu minnow_diffusion minnow_kernels minnow_mnn minnow_safetensors)
