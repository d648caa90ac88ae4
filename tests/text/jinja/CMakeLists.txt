minnow_test(chat_template minnow_text)
minnow_add_folders(.)
