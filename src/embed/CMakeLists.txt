minnow_library(embed PUBLIC minnow_runtime minnow_text)
