minnow_test(text minnow_text)
minnow_add_folders(.)
