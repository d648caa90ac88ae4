if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(kill_switch MODULE kill_switch.cpp)
  set_target_properties(kill_switch PROPERTIES CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_link_libraries(kill_switch PRIVATE ${CMAKE_DL_LIBS})
endif()
