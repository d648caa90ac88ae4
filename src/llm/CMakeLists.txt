minnow_library(llm FOLDERS vision draft
  PUBLIC minnow_runtime minnow_text minnow_image
  PRIVATE minnow_mnn)
