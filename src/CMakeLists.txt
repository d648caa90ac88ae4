minnow_add_folders(.)
minnow_add_folders(formats)
minnow_add_folders(backends)
