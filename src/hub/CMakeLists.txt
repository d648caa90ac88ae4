if(NOT MINNOW_HUB)
  return()
endif()

find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

minnow_library(hub PUBLIC minnow_base PRIVATE CURL::libcurl OpenSSL::Crypto)
