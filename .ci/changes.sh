# shellcheck shell=bash disable=SC2154  # The targets source scripts/common.sh and ports/debian.sh.
# Lets a slow check run only when its own inputs change. MINNOW_CHECK_ALL=1 runs every check.

# changed_files [PATH...]: lists those that differ from the commit in .ci/baseline, at which .ci/run
# passed. If the checkout lacks that commit, or under MINNOW_CHECK_ALL, every file counts as changed.
changed_files() {
  git ls-files --others --exclude-standard -- "$@"
  if [[ -n ${MINNOW_CHECK_ALL:-} ]] || ! git diff --name-only "$(<.ci/baseline)" -- "$@"; then
    git ls-files -- "$@"
  fi
}

# when_changed NAME "COMMAND" PATH...: runs COMMAND, unless it has passed with these files as they are.
when_changed() {
  local paths=("${@:3}") hash stamp command
  hash=$(git ls-files --cached --others --exclude-standard -z -- "${paths[@]}" | sort -zu |
    { xargs -0 sha256sum 2>&1 || true; } | sha256sum)
  stamp=$cache/passed/$1-${hash%% *}
  if [[ (-f $stamp && -z ${MINNOW_CHECK_ALL:-}) || -z $(changed_files "${paths[@]}") ]]; then
    echo "-- $1: its inputs have not changed"
    return
  fi
  echo "-- $1 (at $SECONDS s)"
  read -ra command <<<"$2"
  "${command[@]}"
  mkdir -p "$cache/passed"
  touch "$stamp"
}
