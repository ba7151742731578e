#!/usr/bin/env bash
# containers.sh packages|image CACHE TRIAL: the trials that need root, for ./dev package and
# ./dev image. They use buildah's chroot isolation, which needs no engine and shares the machine's
# network and process ids.
set -euo pipefail

what=$1 cache=$2 trial=$3
root=$(realpath "$(dirname "$0")/../..")
store=$(mktemp -d)
trap 'rm -rf "$store"' EXIT
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker  # the OCI format drops the health check

buildah() {
  command buildah --root "$store/root" --runroot "$store/run" --storage-driver vfs "$@"
}

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# localhost/base is the least of this machine's own release, from its own apt sources.
make_base() {
  local ID VERSION_CODENAME archive container
  # shellcheck source=/dev/null
  source /etc/os-release
  archive=$cache/base-$VERSION_CODENAME.tar
  if [[ ! -e $archive ]]; then
    apt-get update -qq
    # shellcheck disable=SC2016  # apt fills these in
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
      'Identifier: Packages' "Origin: ${ID^}" | sort -u |
      mmdebstrap --variant=minbase --format=tar "$VERSION_CODENAME" "$archive.partial" -
    mv "$archive.partial" "$archive"
  fi
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$archive" /
  buildah commit --quiet --rm "$container" localhost/base >/dev/null
}

inside() {
  buildah run --volume "$trial:/trial:ro" "$container" -- "$@"
}

# The wheel goes first, while the system has none of the libraries that the .deb brings.
try_packages() {
  container=$(buildah from --pull-never localhost/base)
  local install='DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends'
  echo "== the wheel, on a system without gRPC"
  inside sh -ec "apt-get update -qq; $install python3-venv >/dev/null"
  inside sh -ec '! ldconfig -p | grep -E "grpc|protobuf"'
  inside python3 -m venv /venv
  inside /venv/bin/pip install --no-index --find-links /trial shardplan
  inside /trial/try_programs.sh /venv/bin /trial
  inside env PATH=/venv/bin python /trial/try_client.py
  echo "== the .deb"
  inside sh -ec "$install /trial/*.deb >/dev/null"
  inside /trial/try_programs.sh /usr/bin /trial
  inside test -f /usr/share/shardplan/proto/shardplan/v1/service.proto
}

# The words of a list in the image's configuration, a line each.
configured() {
  buildah inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" \
    localhost/shardplan | grep .
}

try_image() {
  # With this machine's ccache, the next build compiles only what has changed.
  local objects health entrypoint runner pid
  objects=$(ccache --get-config cache_dir)
  mkdir -p "$objects"
  buildah bud --pull-never --build-arg BASE=localhost/base --volume "$objects:/root/.cache/ccache" \
    --file "$root/docker/Dockerfile" --tag localhost/shardplan "$root"
  mapfile -t health < <(configured Healthcheck.Test | tail -n +2)
  mapfile -t entrypoint < <(configured Entrypoint)
  ((${#health[@]})) || fail "the image has no health check"

  # As in docker/job.yaml. The image's own default would listen on all of this machine's addresses.
  container=$(buildah from --pull-never localhost/shardplan)
  buildah config --env=SHARDPLAN_SERVER{,_LISTEN}=unix:/run/shardplan/socket "$container"
  ! inside "${health[@]}" || fail "healthy without a server"
  inside sh -c 'echo $$ && exec "$@"' sh "${entrypoint[@]}" >"$store/pid" &
  runner=$!
  trap 'kill "$(<"$store/pid")"; wait; rm -rf "$store"' EXIT
  for _ in {1..30}; do
    if inside "${health[@]}"; then break; fi
    sleep 1
  done
  inside "${health[@]}" || fail "the server is not healthy"
  pid=$(<"$store/pid")
  grep -P '^Uid:(\t65532){4}$' "/proc/$pid/status" || fail "the server's user is not 65532"
  inside shardplan plan /trial/config.json --cluster h100:2x8 --global-batch 64 -o /tmp/plan.json \
    >/dev/null
  inside cmp /tmp/plan.json /trial/expected.json

  kill -TERM "$pid"
  trap 'rm -rf "$store"' EXIT
  wait "$runner" || fail "the server did not exit 0 on SIGTERM"
  buildah images localhost/shardplan
  echo "The image runs as user 65532, passes its health check, plans, and exits 0 on SIGTERM."
}

make_base
"try_$what"
