# shellcheck shell=bash disable=SC2154  # The targets source scripts/common.sh and ports/debian.sh.
# Lets a slow check run only when its own inputs change. MINNOW_CHECK_ALL=1 runs every check.

# as_in_baseline PATH...: whether these are as they were in the commit that .ci/baseline names, at
# which .ci/run passed. A machine that has run no check yet knows nothing else.
as_in_baseline() {
  [[ -z $(git ls-files --others --exclude-standard -- "$@") ]] &&
    git diff --quiet "$(<.ci/baseline)" -- "$@" 2>/dev/null
}

# when_changed NAME "COMMAND" PATH...: runs COMMAND, unless it has passed with these files as they are.
when_changed() {
  local paths=("${@:3}") hash stamp command
  hash=$(git ls-files --cached --others --exclude-standard -z -- "${paths[@]}" | sort -zu |
    { xargs -0 sha256sum 2>&1 || true; } | sha256sum)
  stamp=$cache/passed/$1-${hash%% *}
  if [[ -z ${MINNOW_CHECK_ALL:-} ]] && { [[ -f $stamp ]] || as_in_baseline "${paths[@]}"; }; then
    echo "-- $1: its inputs have not changed"
    return
  fi
  echo "-- $1 (at $SECONDS s)"
  read -ra command <<<"$2"
  "${command[@]}"
  mkdir -p "$cache/passed"
  touch "$stamp"
}
