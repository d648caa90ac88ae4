if(MINNOW_HUB)
  minnow_test(hub minnow_hub)
  minnow_add_folders(.)
endif()
