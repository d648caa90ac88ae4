minnow_library(convert FOLDERS diffusion
  PUBLIC minnow_load
  PRIVATE minnow_cpu minnow_diffusion minnow_kernels minnow_mnn)
