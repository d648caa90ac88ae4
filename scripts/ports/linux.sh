# shellcheck shell=bash disable=SC2154  # scripts/package sets the variables.
# The wheel and the .deb. Both compile as the release preset does, and so share its compiler cache.

# add_header_licences FOLDER: for the code that is compiled into Minnow from Debian's headers.
add_header_licences() {
  local package
  mkdir -p "$1"
  for package in libasio-dev libboost1.81-dev libcli11-dev libflatbuffers-dev libfmt-dev \
    libjs-katex libjs-marked libvulkan-dev nlohmann-json3-dev opencl-c-headers; do
    cp "/usr/share/doc/$package/copyright" "$1/${package%-dev}.txt"
  done
}

# add_bundled_licences LIBRARIES FOLDER: for each library that auditwheel took from this system.
add_bundled_licences() {
  local library name package
  for library in "$1"/*; do
    # auditwheel puts a hash into each name.
    name=$(sed -E 's/-[0-9a-f]{8}\././' <<<"${library##*/}")
    package=$(dpkg-query -S "*/$(uname -m)-linux-gnu/$name" | sed -n '1s/:.*//p')
    cp "/usr/share/doc/$package/copyright" "$2/$package.txt"
    dpkg-query -W -f "$name: \${source:Package} \${source:Version}\n" "$package:$(dpkg --print-architecture)"
  done >"$stage/origins"
  {
    echo "The libraries in minnow.libs are Debian's, with only their names and search paths changed."
    echo "\`apt-get source PACKAGE=VERSION\` or Debian's snapshot archive gives their sources."
    echo
    cat "$stage/origins"
  } >"$2/SOURCES.txt"
}

package_wheel() {
  local venv=$root/build/wheel-venv unpacked licences settings=() flag
  install_packages build wheel
  install_python wheel
  for flag in "${cmake_flags[@]}"; do settings+=("--config-settings=cmake.args=$flag"); done
  rm -f build/wheel/CMakeCache.txt # It has the flags of an earlier run.
  CXX=${CXX:-c++} "$venv/bin/pip" wheel --quiet --no-deps --no-build-isolation "${settings[@]}" \
    --wheel-dir "$stage/plain" . >&2
  PATH=$venv/bin:$PATH auditwheel repair --wheel-dir "$stage/whole" "$stage"/plain/*.whl \
    2>"$stage/log" || { cat "$stage/log" >&2; return 1; }

  "$venv/bin/wheel" unpack --dest "$stage/files" "$stage"/whole/*.whl >/dev/null
  unpacked=$stage/files/minnow-$minnow_version
  licences=$unpacked/minnow-$minnow_version.dist-info/licenses/libraries
  add_header_licences "$licences"
  add_bundled_licences "$unpacked/minnow.libs" "$licences"
  cp "$venv"/lib/python3*/site-packages/nanobind-*.dist-info/licenses/LICENSE "$licences/nanobind.txt"
  add_common_licences "$licences"
  "$venv/bin/wheel" pack --dest-dir "$stage" "$unpacked" >/dev/null
  deliver "$stage"/minnow-*manylinux*.whl
}

package_deb() {
  local files=$stage/debian/minnow architecture triplet depends size
  local share=$files/usr/share
  install_packages build deb
  architecture=$(dpkg --print-architecture)
  triplet=$(dpkg-architecture -qDEB_HOST_MULTIARCH)
  configure package-deb --preset release -DCMAKE_INSTALL_PREFIX=/usr "-DCMAKE_INSTALL_LIBDIR=lib/$triplet"
  build package-deb
  DESTDIR=$files cmake --install build/package-deb --strip >/dev/null

  python3 scripts/manual_files.py "$files/usr/bin/minnow" "$share"
  gzip -9n "$share"/man/man1/*
  install -D -m 644 -t "$share/doc/minnow" README.md CHANGELOG.md
  cp -r docs "$share/doc/minnow"
  printf '%s\n' 'Minnow is under the Apache License 2.0: /usr/share/common-licenses/Apache-2.0.' \
    'The folder licences has the notices of the code that is compiled into it.' >"$share/doc/minnow/copyright"
  add_header_licences "$share/doc/minnow/licences"

  mkdir "$files/DEBIAN"
  touch "$stage/debian/control" # dpkg-shlibdeps wants one.
  depends=$(cd "$stage" && dpkg-shlibdeps -O "$files/usr/bin/minnow" "$files/usr/lib/$triplet/libminnow.so.1")
  size=$(du -sk "$files" | cut -f1)
  cat >"$files/DEBIAN/control" <<END
Package: minnow
Version: $minnow_version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The Minnow contributors} <${DEBEMAIL:-root@localhost}>
Installed-Size: $size
Depends: ${depends#shlibs:Depends=}, ca-certificates
Recommends: libvips42
Suggests: libvulkan1, ocl-icd-libopencl1
Section: science
Priority: optional
Description: chat, vision and text-to-picture models on your own device
 Minnow opens MNN bundles unchanged, and converts Hugging Face checkpoints.
 This package has the command, with its server and web page, and the C library.
END
  echo 'activate-noawait ldconfig' >"$files/DEBIAN/triggers"
  (cd "$files" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zxz -z3 --build "$files" "$stage" >/dev/null
  deliver "$stage"/minnow_*.deb
}
