# shellcheck shell=bash disable=SC2154
# ./dev package and ./dev image. ./dev sources this, and sets root, cache and build_packages.

container_packages=(buildah mmdebstrap)

# On the system's Python, which is also the one that the base image installs.
enter_packaging_environment() {
  local requirements=$root/tools/package/requirements.txt venv
  venv=$cache/packaging-$(sha256sum <"$requirements" | cut -c1-12)
  if [[ ! -e $venv/complete ]]; then
    install_missing python3-venv
    /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
    touch "$venv/complete"
  fi
  export PATH=$venv/bin:$PATH
} >&2

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

prepare_packaging() {
  install_missing "${build_packages[@]}" dpkg-dev file
}

build_deb() {
  prepare_packaging
  dev_build
  cpack --config "$root/build/CPackConfig.cmake" -B "$root/build/deb"
  mkdir -p "$root/dist"
  rm -f "$root"/dist/*.deb
  mv "$root"/build/deb/*.deb "$root/dist"
}

# The compiler sees what it sees under the release preset, so ccache has every object already.
share_objects_with_pip() {
  export TMPDIR=$scratch CCACHE_BASEDIR=$scratch SKBUILD_BUILD_DIR=build SHARDPLAN_ALLOW_WARNINGS=1
  export SKBUILD_CMAKE_DEFINE=SHARDPLAN_WERROR=ON CXX=${CXX:-c++}
  export CMAKE_CXX_COMPILER_LAUNCHER="$root/dev;compile"
}

# By way of the source archive, which proves that complete. auditwheel adds the shared libraries.
build_wheel() (
  prepare_packaging
  share_objects_with_pip
  python -m build --outdir "$scratch/built" "$root"
  mkdir -p "$root/dist"
  rm -f "$root"/dist/*.{whl,tar.gz}
  auditwheel repair --wheel-dir "$root/dist" "$scratch"/built/*.whl
  mv "$scratch"/built/*.tar.gz "$root/dist"
)

try_cmake_package() {
  cmake --install "$root/build" --prefix "$scratch/prefix" >/dev/null
  mv "$scratch/prefix" "$scratch/moved"
  "$root/tools/package/try_programs.sh" "$scratch/moved/bin" "$scratch/trial"
  protoc -I "$scratch/moved/share/shardplan/proto" -o /dev/null shardplan/v1/service.proto

  cp -r "$root/examples/library" "$scratch/example"
  cmake -S "$scratch/example" -B "$scratch/example/build" -G Ninja \
    -DCMAKE_PREFIX_PATH="$scratch/moved" >/dev/null
  cmake --build "$scratch/example/build"
  local bytes
  bytes=$("$scratch/example/build/plan_model" "$scratch/trial/config.json" h100:2x8 |
    grep -oP '\d+(?= bytes)')
  grep -q "\"peak_memory_bytes\": *\"$bytes\"" "$scratch/trial/expected.json"
}

try_missing_packages() {
  cmake -S "$root" -B "$scratch/lacking" -G Ninja -DCMAKE_DISABLE_FIND_PACKAGE_simdjson=ON \
    -DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON >"$scratch/lacking.log" 2>&1 || true
  grep -F 'apt-get install libsimdjson-dev libgrpc++-dev' "$scratch/lacking.log"
}

# Installs the last commit, with the oldest dependencies that pyproject.toml allows.
try_git_install() (
  share_objects_with_pip
  local oldest
  mapfile -t oldest < <(grep '^dependencies' "$root/pyproject.toml" |
    grep -oP '[\w-]+>=[\d.]+' | sed 's/>=/==/')
  git clone --quiet "$root" "$scratch/clone"
  python -m venv "$scratch/venv"
  "$scratch/venv/bin/pip" install --disable-pip-version-check "git+file://$scratch/clone" \
    "${oldest[@]}"
  env -i PATH="$scratch/venv/bin" "$scratch/venv/bin/python" "$scratch/trial/try_client.py"
)

# What an install is tried on, and the plan that the checkout's own program makes of it.
lay_out_trial() {
  mkdir "$scratch/trial"
  cp "$root"/tools/package/try_{client.py,programs.sh} "$scratch/trial"
  cp "$root/examples/gpt2.json" "$scratch/trial/config.json"
  "$root/build/bin/shardplan" plan "$scratch/trial/config.json" --cluster h100:2x8 \
    --global-batch 64 -o "$scratch/trial/expected.json" >/dev/null
  chmod -R a+rX "$scratch/trial"  # for the image's user
}

start_packaging() {
  unset "${!SHARDPLAN_@}" PYTHONPATH
  enter_packaging_environment
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

build_and_try_packages() {
  install_missing "${container_packages[@]}" git
  start_packaging
  build_deb
  build_wheel
  lay_out_trial
  echo "== cmake --install"
  try_cmake_package
  try_missing_packages
  echo "== pip install from a git URL"
  try_git_install
  cp "$root"/dist/*.deb "$scratch/trial"
  pip download --quiet --disable-pip-version-check --dest "$scratch/trial" "$root"/dist/*.whl
  as_root "$root/tools/package/containers.sh" packages "$cache" "$scratch/trial"
  echo "Every kind of install plans a model. The packages are in $root/dist."
}

dev_package() {
  case ${1:-all} in
    all) build_and_try_packages ;;
    prepare) prepare_packaging ;;
    deb) build_deb ;;
    wheel)
      start_packaging
      build_wheel
      ;;
    *) echo "Usage: ./dev package [deb | wheel | prepare]" >&2 && exit 2 ;;
  esac
}

# The manifests fit their schemas, and set only variables that the server has flags for.
check_manifests() {
  check-jsonschema --builtin-schema vendor.compose-spec "$root/docker/compose.yaml"
  kubernetes-validate --strict "$root/docker/job.yaml"
  local flag help
  help=$("$root/build/bin/shardplan-server" --help)
  for flag in $(grep -rhoP 'SHARDPLAN_SERVER_\K\w+' "$root/docker" | tr 'A-Z_' 'a-z-' | sort -u); do
    grep -qwe "--$flag" <<<"$help" || { echo "The server has no --$flag" >&2 && exit 1; }
  done
}

dev_image() {
  (($# == 0)) || { echo "Usage: ./dev image" >&2 && exit 2; }
  install_missing "${container_packages[@]}"
  start_packaging
  dev_build
  check_manifests
  lay_out_trial
  as_root "$root/tools/package/containers.sh" image "$cache" "$scratch/trial"
}
