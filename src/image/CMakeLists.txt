minnow_library(image PUBLIC minnow_base)
