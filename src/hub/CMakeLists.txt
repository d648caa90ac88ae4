if(NOT MINNOW_HUB)
  return()
endif()

pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
minnow_library(hub PUBLIC minnow_base PRIVATE PkgConfig::CURL)

# Windows has the hashes itself.
set(MINNOW_HASHES openssl CACHE STRING "What checks downloads: openssl or mbedtls")
if(NOT WIN32)
  target_sources(minnow_hub PRIVATE ../base/sha/${MINNOW_HASHES}.cpp)
  if(MINNOW_HASHES STREQUAL "mbedtls")
    pkg_check_modules(MBEDCRYPTO REQUIRED IMPORTED_TARGET mbedcrypto)
    target_link_libraries(minnow_hub PRIVATE PkgConfig::MBEDCRYPTO)
  else()
    find_package(OpenSSL REQUIRED COMPONENTS Crypto)
    target_link_libraries(minnow_hub PRIVATE OpenSSL::Crypto)
  endif()
endif()
