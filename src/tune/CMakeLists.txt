minnow_library(tune PUBLIC minnow_llm)
