#!/usr/bin/env bash
# Mutation testing of the modules that .cargo/mutants.toml lists. It needs cargo-mutants and jq.
# It patches the source in place, so give it a checkout of its own.
#
#   tests/mutants.sh [FIRST,LAST]
#
# Mutants are numbered in the order of their names' hashes, so any range is a uniform sample, and
# the same one for the same source. cargo-mutants only writes them: its --re cannot pick a sample,
# since version 27.1 lets every "delete field" mutant through.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
export LC_ALL=C RUST_BACKTRACE=0
# A mutant may spin. Unlike a timeout, this does not count a busy machine as a catch.
ulimit -t 300

results=target/mutants

shuffled() {
  local name
  jq -r '.[].name' "$results/all.json" | while IFS= read -r name; do
    echo "$(sha256sum <<<"$name" | cut -c-64) $name"
  done | sort | cut -c66- | cat -n
}

simulate() {
  cargo test -p pinfold-sim --test scenarios "$@"
}

# The cheapest tests come first. No round runs the driver's code.
passes() {
  local file=$1
  simulate every_scenario_file || return
  [[ $file == */driver/* ]] || simulate fixed_seeds || return
  simulate fixed_driver_seeds || return
  ! grep -q 'cfg(test)' "$file" || cargo test -p pinfold-core --lib
}

try() (
  local name=$1 file=${1%%:*}
  cp "$file" "$results/original"
  trap 'cp "$results/original" "$file"' EXIT
  jq -j --arg name "$name" '.[] | select(.name == $name).diff' "$results/all.json" | patch "$file" >&2
  if ! simulate --no-run >&2; then
    echo unviable
  elif passes "$file" >&2; then
    echo missed
  else
    echo caught
  fi
)

mkdir -p "$results"
cargo mutants --list --json >"$results/all.json"
passes core/src/leg/journal.rs >&2 # Unchanged code must pass, and this file takes every test.
shuffled | sed -n "${1:-1,\$}p" | while read -r number name; do
  outcome=$(try "$name" 2>"$results/$number.log" </dev/null)
  echo "$outcome $number $name"
done | tee "$results/outcomes.txt"
cut -d' ' -f1 "$results/outcomes.txt" | sort | uniq -c
