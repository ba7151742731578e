# shellcheck shell=bash disable=SC2154  # ./dev sources this, and sets root and the package lists
# ./dev sanitize and ./dev fuzz, which share one build.

sanitizer_packages=(clang-19 libclang-rt-19-dev llvm-19)  # the last puts names in stack traces
fuzz_targets=(plan_request model_file cluster buffer_file saved_plan problem_file edge_file table_file notation)

build_sanitized() {
  install_missing "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
  cd "$root" || return
  export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
  cmake --preset sanitize --log-level=WARNING >/dev/null
  cmake --build --preset sanitize --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
} >&2

dev_sanitize() {
  build_sanitized shardplan_tests
  ctest --preset sanitize --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --no-tests=error "$@"
  (($# == 0)) || return 0
  enter_python_environment
  SHARDPLAN_BIN=$root/build-sanitize/bin python -m pytest \
    --ignore tests/clients/python/torch --ignore tests/clients/python/jax
}

# fuzz_one TARGET FLAGS... Files among the flags are run once each, in place of fuzzing.
fuzz_one() {
  local -x SHARDPLAN_FUZZ_TARGET=$1
  local program=build-sanitize/tests/shardplan-fuzz folder=build-sanitize/fuzz/$1 corpus=()
  mkdir -p "$folder/corpus"
  if [[ ${*: -1} == -* || $# == 1 ]]; then
    corpus=("$folder/corpus")
    SHARDPLAN_FUZZ_SEEDS=$folder/corpus $program
  fi
  $program -max_total_time=600 -timeout=30 -max_len=100000 -mutate_depth=2 -print_final_stats=1 \
    -artifact_prefix="$folder/" "${@:2}" "${corpus[@]}"
}

dev_fuzz() {
  local target targets=("${fuzz_targets[@]}")
  if [[ ${1:--} != -* ]]; then
    targets=("$1")
    shift
  fi
  build_sanitized shardplan-fuzz
  for target in "${targets[@]}"; do fuzz_one "$target" "$@"; done
}
