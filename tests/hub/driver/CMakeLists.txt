add_executable(hub_driver hub_driver.cpp)
target_link_libraries(hub_driver PRIVATE minnow_hub)
