# shellcheck shell=bash disable=SC2154  # ./dev sources this, and sets root
# ./dev frontends: the tests against frameworks that are too large for every run, and that disagree
# about their dependencies. tools/frontends/NAME.txt is the environment of tests/frontends/NAME.

# The Python messages are generated in the project's own environment, which has the compiler.
enter_frontend() {
  if [[ $1 == torchrec ]]; then
    (enter_python_environment)
    export PIP_NO_DEPS=1  # torchrec.txt says why
  fi
  enter_environment "$root/tools/frontends/$1.txt"
}

dev_frontends() {
  if [[ ${2-} == --python ]]; then
    enter_frontend "$1"
    exec python "${@:3}"
  fi
  local name names=("$@") status=0
  if (($# == 0)); then
    for name in "$root"/tools/frontends/*.txt; do names+=("$(basename "$name" .txt)"); done
  fi
  dev_build
  cd "$root" || return
  for name in "${names[@]}"; do
    (
      enter_frontend "$name"
      python -m pytest "tests/frontends/$name"
    ) || status=1
  done
  return "$status"
}
