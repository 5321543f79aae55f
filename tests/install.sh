#!/usr/bin/env bash
# Installs both binaries from this repository's last commit, by its git URL and from its packages,
# and has each do its main job somewhere else. Arguments go to `cargo install`, such as --debug.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target} PINFOLD_HOME=$work/state

try() {
  mkdir "$1/elsewhere"
  cd "$1/elsewhere"
  # shellcheck disable=SC2016 # The leg expands it.
  echo 'echo it works >"$LIONAGI_LEG_ARTIFACTS/proof"' >brief.sh
  ../bin/pinfold new brief.sh --model sh --run
  grep -q 'it works' "$(../bin/pinfold status last --json | jq -r .data.run_dir)/artifacts/brief/proof"
  for workload in round driver director; do
    ../bin/pinfold-sim sweep --workload "$workload" --seeds 10
  done
}

git clone -q "$repository" "$work/clone"
cargo install --locked --root "$work/from-git" --git "file://$work/clone" pinfold pinfold-sim "$@"
try "$work/from-git"

cd "$work/clone"
cargo package --workspace --locked --no-verify
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do tar -xzf "$crate" -C "$work"; done
cd "$work"
# A registry would supply the core.
core="patch.crates-io.pinfold-core.path='$(realpath pinfold-core-*)'"
for package in pinfold-[0-9]* pinfold-sim-*; do
  cargo install --root from-packages --path "$package" --config "$core" "$@"
done
try "$work/from-packages"
