#!/usr/bin/env bash
# try_programs.sh BIN TRIAL: the programs in BIN plan TRIAL/config.json, alone and through a server,
# and give the bytes of TRIAL/expected.json.
set -euo pipefail

bin=$1 trial=$2
scratch=$(mktemp -d)
cd "$scratch"
"$bin/shardplan-server" --listen "unix:$PWD/socket" &
server=$!
trap 'kill "$server" && wait "$server"; rm -r "$scratch"' EXIT

plan=("$bin/shardplan" plan "$trial/config.json" --cluster h100:2x8 --global-batch 64)
"${plan[@]}" -o alone.json >/dev/null
for _ in {1..300}; do [[ -S socket ]] || sleep 0.1; done
"${plan[@]}" -o served.json --server "unix:$PWD/socket" >/dev/null
cmp alone.json "$trial/expected.json"
cmp served.json "$trial/expected.json"
"$bin/shardplan" verify served.json
