#!/usr/bin/env bash
# Times pinfold beside the tools that people would use instead.
#
#   tests/bench.sh [TURMOIL_BASELINE]
#
# TURMOIL_BASELINE is a program that prints its steps per CPU-second. PINFOLD and PINFOLD_SIM name
# the binaries to measure; without them, release binaries are built. RUNS is how many samples to
# take of each thing, SEEDS the size of a sweep, and TMPDIR decides which disk is measured.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

runs=${RUNS:-9}
seeds=${SEEDS:-2000}
baseline=${1:+$(realpath -e "$1")}
repository=$(realpath "$(dirname "$0")/..")

install_peers() {
  local tool missing=()
  for tool in parallel rsync jq; do
    command -v "$tool" >/dev/null || missing+=("$tool")
  done
  if ((${#missing[@]})); then
    local apt=(apt-get)
    ((EUID == 0)) || apt=(sudo apt-get)
    "${apt[@]}" update -qq
    "${apt[@]}" install -y -qq "${missing[@]}"
  fi
}

find_binaries() {
  if [[ -z ${PINFOLD:-} || -z ${PINFOLD_SIM:-} ]]; then
    cargo build --release --workspace --manifest-path "$repository/Cargo.toml"
  fi
  local built=${CARGO_TARGET_DIR:-$repository/target}/release
  pinfold=$(realpath -e "${PINFOLD:-$built/pinfold}")
  simulator=$(realpath -e "${PINFOLD_SIM:-$built/pinfold-sim}")
}

# Writes round.json, with a leg for each name: briefs/NAME.sh, run in trees/NAME.
write_manifest() {
  jq -n --arg at "$PWD" '{manifest_version: 1, defaults: {model: "sh", timeout: 60}, legs: [
    $ARGS.positional[] | {label: ., brief: "\($at)/briefs/\(.).sh", cwd: "\($at)/trees/\(.)"}]}' \
    --args "$@" >round.json
}

# Every sample starts with no results, a fresh copy of the payload, and nothing waiting for the disk.
reset() {
  rm -rf state results joblog source copy
  mkdir state
  [[ ! -d payload ]] || cp -r payload source
  sync -f .
}

# Prints the milliseconds that a command takes.
sample() {
  reset
  local began=$EPOCHREALTIME
  "$@" >output 2>&1 || { cat output >&2 && return 1; }
  awk -v began="$began" -v ended="$EPOCHREALTIME" 'BEGIN { print (ended - began) * 1000 }'
}

# Prints the median, least and greatest of the numbers in a file.
spread() {
  sort -g "$1" | awk '{ n[NR] = $1 }
    END { print (n[int((NR + 1) / 2)] + n[int(NR / 2) + 1]) / 2, n[1], n[NR] }'
}

row() {
  local median least greatest
  read -r median least greatest < <(spread "$2")
  printf '  %-44s %10.0f  [%.0f-%.0f]\n' "$1" "$median" "$least" "$greatest"
}

# Runs two commands that each print a number, in alternating order, and reports both and their ratio.
compare() {
  local title=$1 our_name=$2 our_command=$3 their_name=$4 their_command=$5 run
  rm -f ours theirs
  for ((run = 0; run < runs; run++)); do
    ((run % 2)) || "$our_command" >>ours
    "$their_command" >>theirs
    ((run % 2 == 0)) || "$our_command" >>ours
  done
  echo "$title"
  row "$our_name" ours
  row "$their_name" theirs
  paste <(spread ours) <(spread theirs) | awk '{ printf "  %-44s %10.2f\n\n", "ratio", $1 / $4 }'
}

run_round() { sample "$pinfold" run round.json --max-concurrent 64; }

run_parallel() {
  sample parallel --will-cite -j64 --timeout 60 --joblog joblog --results 'results/{}/' \
    'cd trees/{} && sh ../../briefs/{}.sh' ::: {1..64}
}

# A round that lost files must not pass for a fast one.
run_harvest() {
  run_round
  diff -r payload state/runs/*/artifacts/mover/source >&2
}

run_rsync() { sample sh -c 'rsync -a --fsync source/ copy/ && rm -r source'; }

run_cp() { sample sh -c 'cp source/big copy && sync copy'; }

run_simulator() {
  "$simulator" sweep --workload round --seeds "$seeds" --from 0 --jobs 1 --json |
    jq -e '.data.effects / .data.cpu_seconds'
}

bench_legs() {
  local leg
  for leg in {1..64}; do
    mkdir "trees/$leg"
    echo ": leg $leg" >"briefs/$leg.sh"
  done
  write_manifest {1..64}
  compare '64 no-op legs, ms' 'pinfold run' run_round \
    'parallel -j64 --timeout --joblog --results' run_parallel
}

bench_harvests() {
  mkdir trees/mover payload
  # shellcheck disable=SC2016 # The leg expands it.
  echo 'mv ../../source "$LIONAGI_LEG_ARTIFACTS"' >briefs/mover.sh
  write_manifest mover
  head -c 4M /dev/urandom | split -b 4K -a 4 -d - payload/
  compare '1,024 files of 4 KiB, ms' 'pinfold run' run_harvest 'rsync -a --fsync, rm -r' run_rsync

  rm payload/*
  head -c 256M /dev/urandom >payload/big
  compare 'One file of 256 MiB, ms' 'pinfold run' run_harvest 'cp, sync FILE' run_cp
}

bench_simulator() {
  local title='Simulation, per CPU-second' name='pinfold-sim, effects' run
  if [[ -n $baseline ]]; then
    compare "$title" "$name" run_simulator 'turmoil, steps' "$baseline"
  else
    for ((run = 0; run < runs; run++)); do run_simulator; done >ours
    echo "$title"
    row "$name" ours
  fi
}

install_peers
find_binaries
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir briefs trees
export PINFOLD_HOME=$work/state PARALLEL_HOME=$work/parallel
mkdir "$PARALLEL_HOME"

printf 'Median [least-greatest] of %s runs, on %s cores and %s. A ratio is ours over theirs.\n\n' \
  "$runs" "$(nproc)" "$(findmnt -n -o FSTYPE -T . | tail -n 1)"
bench_legs
bench_harvests
bench_simulator
