# One target per folder. Each sees all the headers, so it is scripts/check_includes.py that enforces
# the layers of docs/architecture.md.

# Adds each folder of `parent` that has a CMakeLists.txt.
function(minnow_add_folders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# minnow_sources(VARIABLE [FOLDER...])
# Sets VARIABLE to the sources of the current folder and of the FOLDERs below it. Under
# MINNOW_JOIN_SOURCES each folder is one unit, which takes a third of the time to compile. CMake's own
# unity builds write absolute paths, which would keep checkouts from sharing the compiler cache.
function(minnow_sources variable)
  set(sources)
  foreach(folder . ${ARGN})
    file(GLOB files CONFIGURE_DEPENDS ${folder}/*.cpp)
    if(MINNOW_JOIN_SOURCES AND files)
      set(joined ${CMAKE_CURRENT_BINARY_DIR}/${folder}/joined.cpp)
      cmake_path(NORMAL_PATH joined)
      set(text)
      foreach(file IN LISTS files)
        file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${file})
        string(APPEND text "#include \"${name}\"  // NOLINT(bugprone-suspicious-include)\n")
      endforeach()
      file(CONFIGURE OUTPUT ${joined} CONTENT "${text}" @ONLY)
      set_source_files_properties(${joined} PROPERTIES
        COMPILE_OPTIONS "-iquote;${PROJECT_SOURCE_DIR};-Wno-subobject-linkage")
      set(files ${joined})
    endif()
    list(APPEND sources ${files})
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# minnow_library(NAME [FOLDERS sub...] [PUBLIC target...] [PRIVATE target...])
# Defines `minnow_NAME` from the .cpp files of the current folder and of FOLDERS.
function(minnow_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  minnow_sources(sources ${ARG_FOLDERS})
  add_library(minnow_${name} STATIC ${sources})
  target_include_directories(minnow_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(minnow_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# minnow_test(NAME target...)
# Defines the GoogleTest program `NAME_test` from the .cpp files of the current folder.
function(minnow_test name)
  minnow_sources(sources)
  add_executable(${name}_test ${sources})
  # Test bodies take four times as long to compile with optimisation, and gain nothing from it.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE minnow_test_support GTest::gtest_main ${ARGN})
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT
    "MINNOW_HOME=${PROJECT_BINARY_DIR}/test-home/${name};MINNOW_SOURCE_DIR=${PROJECT_SOURCE_DIR}")
endfunction()
