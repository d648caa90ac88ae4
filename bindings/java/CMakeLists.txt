add_library(minnow_jni SHARED minnow_jni.cpp)
target_link_libraries(minnow_jni PRIVATE minnow_shared)
set_target_properties(minnow_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH $ORIGIN)
install(TARGETS minnow_jni)

# The NDK has jni.h already, and an Android app compiles the class with its own sources.
if(NOT ANDROID)
  find_package(JNI REQUIRED COMPONENTS JVM)
  find_package(Java REQUIRED COMPONENTS Development)
  include(UseJava)
  target_include_directories(minnow_jni SYSTEM PRIVATE ${JNI_INCLUDE_DIRS})
  set(CMAKE_JAVA_COMPILE_FLAGS --release 11 -Xlint:all -Werror)
  add_jar(minnow_jar minnow/Minnow.java OUTPUT_NAME minnow OUTPUT_DIR ${PROJECT_BINARY_DIR}/lib)
  install_jar(minnow_jar DESTINATION share/java)
endif()
