# shellcheck shell=bash
# Fetches from Debian's archive with an apt state of its own, so that the host's is left as it is.

cache=${MINNOW_PORTS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/minnow-ports}

# archive PROGRAM ARGUMENT...: apt-get or apt-cache, seeing Debian 12's sources and all of Debian 13.
archive() {
  local state=$cache/apt mirror
  local key='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
  local options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3)
  mkdir -p "$state/lists/partial" "$state/none"
  (
    flock 9
    [[ -z $(find "$state" -maxdepth 1 -name updated -mtime -1) ]] || exit 0
    mirror=$(debian_mirror) || exit
    touch "$state/status"
    printf '%s\n' "deb-src $key $mirror bookworm main" "deb-src $key $mirror trixie main" \
      "deb $key $mirror trixie main" >"$state/sources.list"
    apt-get "${options[@]}" update >&2 && touch "$state/updated"
  ) 9>"$state/.lock" </dev/null
  "$1" "${options[@]}" "${@:2}" </dev/null
}

# source_version NAME/SUITE: prints the name of the source package's .dsc file, which has its version.
source_version() (
  cd / || exit # apt leaves out the files that the current folder has.
  archive apt-get source --only-source --print-uris "$1" | awk '$2 ~ /\.dsc$/ { print $2 }' | grep .
)

# unpack_source NAME/SUITE FOLDER: with Debian's patches, which hold its security fixes.
unpack_source() (
  mkdir -p "$cache/sources"
  cd "$cache/sources" || exit
  archive apt-get source --only-source --download-only "$1" >/dev/null
  # apt has checked the files against the archive's signature.
  dpkg-source --extract --no-check --no-copy "$(source_version "$1")" "$2" >/dev/null
)

# unpack_packages FOLDER NAME...: Debian 13's packages, which are not installed.
unpack_packages() (
  local stamp=$1/packages package
  [[ -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
  rm -rf "$1"
  mkdir -p "$1"
  cd "$1" || exit
  archive apt-get download "${@:2}"
  for package in *.deb; do dpkg-deb -x "$package" . && rm "$package"; done
  echo "${*:2}" >"$stamp"
)
