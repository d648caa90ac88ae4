# A project of its own, which finds an installed Minnow.
cmake_minimum_required(VERSION 3.25)
project(minnow_examples LANGUAGES C)

find_package(minnow REQUIRED)
add_executable(chat chat.c)
target_link_libraries(chat PRIVATE minnow::minnow)
