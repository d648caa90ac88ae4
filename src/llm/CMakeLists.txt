minnow_library(llm FOLDERS draft PUBLIC minnow_runtime minnow_text minnow_image)
