#!/usr/bin/env bash
# Cross-builds the solver's kernel tests for aarch64 and runs them on emulated processors.
# `./dev arm` installs the compiler and QEMU, and then runs this with a folder for Arm's libraries.
set -euo pipefail

libraries=${1:?usage: test.sh FOLDER}
root=$(realpath "$(dirname "$0")/../..")
build=$root/build-arm

# Unpacks arm64 packages without installing them. Apt gets lists and a status file of its own, so
# the machine's architectures and packages stay as they are.
fetch_libraries() (
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  cd "$scratch"
  mkdir -p lists/partial "$libraries"
  touch status
  local package packages apt=(
    -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::Status=$scratch/status"
    -o "Dir::Cache=$scratch"
  )
  echo "Unpacking Highway and Catch2 for arm64 into $libraries"
  apt-get "${apt[@]}" update
  # The packages that hold the libraries themselves have other names from one release to the next.
  mapfile -t packages < <(apt-cache "${apt[@]}" depends --important libhwy-dev catch2 |
    grep -oE '[a-z]*(hwy|catch2)[a-z0-9-]*' | sort -u)
  if ((${#packages[@]} == 0)); then
    echo "apt's sources have no arm64 packages; on Ubuntu, add its ports archive to them" >&2
    exit 1
  fi
  apt-get "${apt[@]}" download "${packages[@]}"
  for package in *.deb; do dpkg --extract "$package" "$libraries"; done
  touch "$libraries/complete"
)

build_tests() {
  cmake -S "$root/tools/arm" -B "$build" -G Ninja --log-level=WARNING \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_FIND_ROOT_PATH="$libraries" -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY >/dev/null
  CCACHE_BASEDIR=$root cmake --build "$build" --parallel "$(nproc)"
}

# test_on CPU TARGET passes if the tests do, and if kernels built for Highway's TARGET were among
# the code that ran. QEMU's log names each function that it translates, and Highway gives each
# target a namespace.
test_on() {
  local cpu=$1 target=$2 log=$build/translated.log status=0 ran
  printf '\n%s on -cpu %s\n' "$target" "$cpu"
  qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$cpu" -d in_asm -D "$log" \
    "$build/kernels_test" --reporter compact || status=1
  ran=$(sed -n 's/^IN: //p' "$log" | sort -u | aarch64-linux-gnu-c++filt |
    sed -nE 's/.*shardplan::solver::kernels::N_(\w+)::.*/\1/p' | sort | uniq -c)
  echo "Kernel functions that ran, by target:"
  echo "$ran"
  if ! grep -qw "$target" <<<"$ran"; then
    echo "FAILED: no $target kernel ran"
    status=1
  fi
  return "$status"
}

[[ -e $libraries/complete ]] || fetch_libraries
build_tests
status=0
test_on cortex-a72 NEON || status=1
test_on a64fx SVE || status=1
test_on max SVE2 || status=1
test_on max,sve256=on SVE_256 || status=1
test_on max,sve128=on SVE2_128 || status=1
exit "$status"
