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
  for tool in parallel rsync jq hyperfine; do
    command -v "$tool" >/dev/null || missing+=("$tool")
  done
  if ((${#missing[@]})); then
    local apt=(apt-get)
    ((EUID == 0)) || apt=(sudo apt-get)
    "${apt[@]}" update -qq
    "${apt[@]}" install -y -qq "${missing[@]}"
  fi
  local pueue=${XDG_CACHE_HOME:-$HOME/.cache}/pinfold-bench/pueue-4.0.3
  [[ -d $pueue ]] || micromamba create --quiet --yes --prefix "$pueue" --override-channels --channel conda-forge pueue=4.0.3
  PATH=$pueue/bin:$PATH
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
  printf '  %-44s %10.1f  [%.1f-%.1f]\n' "$1" "$median" "$least" "$greatest"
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

# The same, for a figure that has no peer.
alone() {
  local run
  for ((run = 0; run < runs; run++)); do "$3"; done >ours
  echo "$1"
  row "$2" ours
  echo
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
  "$simulator" sweep --workload "$workload" --seeds "$seeds" --from 0 --jobs 1 --json |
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
  local workload name='pinfold-sim, effects'
  for workload in round driver director; do
    if [[ -n $baseline ]]; then
      compare "Simulating the $workload, per CPU-second" "$name" run_simulator 'turmoil, steps' "$baseline"
    else
      alone "Simulating the $workload, per CPU-second" "$name" run_simulator
    fi
  done
}

# Prints the milliseconds of a command that is too quick for a shell to time.
quick() {
  hyperfine -N --warmup 5 --runs 50 --export-json quick.json "$1" >/dev/null 2>&1
  jq '.results[0].median * 1000' quick.json
}

run_status() { quick "'$pinfold' status $which"; }

run_pueue() { quick 'pueue status'; }

bench_status() {
  local which daemon old
  export XDG_CONFIG_HOME=$work/pueue XDG_DATA_HOME=$work/pueue XDG_RUNTIME_DIR=$work/pueue
  mkdir pueue
  pueued >/dev/null 2>&1 &
  daemon=$!
  rm -rf payload
  write_manifest 1
  run_round >/dev/null
  old=$(echo state/runs/*)
  # Hard links keep the copies cheap to make.
  printf 'state/runs/20200101T000000-%06d\n' {1..10000} | xargs -P 2 -n 1 cp -al "$old"
  for _ in {1..13}; do pueue add true >/dev/null; done
  pueue wait -q
  for which in "${old##*/}" last; do
    compare 'One status among 10,000 runs, ms' "pinfold status $which" run_status 'pueue status, 13 tasks' run_pueue
  done
  kill "$daemon"
}

# The largest of 16 keepers, as their legs read it.
run_keepers() {
  run_round >/dev/null
  cat state/runs/*/artifacts/*/kib | sort -n | tail -n 1
}

bench_keepers() {
  local leg
  for leg in {1..16}; do
    # shellcheck disable=SC2016 # The leg expands it.
    echo 'sleep 0.5; awk "/^Private_/ { n += \$2 } END { print n }" /proc/$PPID/smaps_rollup >"$LIONAGI_LEG_ARTIFACTS/kib"' >"briefs/$leg.sh"
  done
  write_manifest {1..16}
  alone "A keeper's private memory, KiB" 'pinfold-keeper' run_keepers
}

# From the triage agent's exit to the end of the label swap that follows, in which git has no part.
run_stage_change() {
  reset
  rm -rf project/.pinfold/issues
  (cd project && "$pinfold" issue new Title --label pinfold-find && "$pinfold" drive --until-idle) >output 2>&1
  local exited
  exited=$(date -d "$(jq -r .finished_at state/projects/*/issues/1/runs/*/legs/triage.json)" +%s.%N)
  stat -c %.9Y state/projects/*/issues/1/timeline.jsonl | awk -v exited="$exited" '{ print ($1 - exited) * 1000 }'
}

bench_driver() {
  git init -q -b main project
  git -C project -c user.name=Bench -c user.email=bench@example.invalid commit -q --allow-empty -m First
  mkdir -p project/.pinfold/agents
  # shellcheck disable=SC2016 # The agent expands it.
  echo 'echo "{\"decision\": \"hitl\"}" >"$LIONAGI_LEG_ARTIFACTS/result.json"' >triage.sh
  printf -- '---\ncommand: [sh, %s]\n---\n' "$work/triage.sh" >project/.pinfold/agents/a.md
  printf '[phase.default]\nagent = "a"\n' >project/pinfold.toml
  alone 'One stage change, ms' "an agent's exit to its label swapped" run_stage_change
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
bench_status
bench_keepers
bench_driver
bench_simulator
