# shellcheck shell=bash disable=SC2154  # scripts/package sets the variables.
# The archives for Windows, Android and macOS.

# package_port PORT
package_port() {
  port=$1 prefix=$cache/$1
  local processor=arm64 name
  [[ $port != windows ]] || processor=x86_64
  name=minnow-$minnow_version-$port-$processor

  install_packages build ports
  mkdir -p "$prefix"
  # Checkouts share the prefix, so one at a time may change it.
  exec 8>"$prefix/.lock"
  flock 8
  install_toolchain
  install_libraries
  exec 8>&-

  configure "package-$port" -G Ninja --toolchain "$root/cmake/ports/$port.cmake" \
    "-DMINNOW_PORT_PREFIX=$prefix"
  if [[ $port == android ]]; then
    build "package-$port" minnow
    install -D -t "$stage/$name/bin" "build/package-$port/bin/minnow"
  else
    build "package-$port"
    cmake --install "build/package-$port" --prefix "$stage/$name" >/dev/null
  fi
  cp LICENSE "$stage/$name/LICENSE.txt"
  cp "scripts/ports/readme-$port.txt" "$stage/$name/README.txt"
  cp -r "$prefix/licences" "$stage/$name"
  add_common_licences "$stage/$name/licences"

  if [[ $port == windows ]]; then
    (cd "$stage" && zip -qrX "$name.zip" "$name")
    deliver "$stage/$name.zip"
  else
    tar -C "$stage" --owner=0 --group=0 --numeric-owner --sort=name -czf "$stage/$name.tar.gz" "$name"
    deliver "$stage/$name.tar.gz"
  fi
}
