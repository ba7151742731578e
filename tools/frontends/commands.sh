# shellcheck shell=bash disable=SC2154  # ./dev sources this, and sets root
# ./dev frontends: the tests against frameworks that are too large for every run, and that disagree
# about their dependencies. tools/frontends/NAME.txt is the environment of tests/frontends/NAME.

dev_frontends() {
  local name names=("$@") status=0
  if (($# == 0)); then
    for name in "$root"/tools/frontends/*.txt; do names+=("$(basename "$name" .txt)"); done
  fi
  dev_build
  cd "$root" || return
  for name in "${names[@]}"; do
    (
      enter_environment "$root/tools/frontends/$name.txt"
      python -m pytest "tests/frontends/$name"
    ) || status=1
  done
  return "$status"
}
