#!/usr/bin/env bash
# Puts a release build under strain, checks that nothing is lost or left, and prints what it measured.
#
#   tests/stress.sh PINFOLD [scale] [merges] [parked] [crowd] [flood] [busy_disk] [full_disk]
#
# It needs jq, curl and GNU time, and no privilege. The first three trials run at a tenth of their size too:
# SCALE is 10000 rounds and issues, and PIPELINE is 1000 issues that go from `implement` on.
# shellcheck disable=SC2016 # Legs and agents expand their own variables.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

pinfold=$(realpath -e "$1")
script=$(realpath "$0")
shift
(($#)) || set -- scale merges parked crowd flood busy_disk full_disk

# Runs a command, and reports its time and its peak memory.
measure() {
  /usr/bin/time -f "  $1: %e s, %M KiB" -o timed "${@:2}" >output 2>&1 || { tail output && return 1; }
  cat timed
}

# Every process of a trial inherits STRESS.
strays() { grep -lsxzF "STRESS=$STRESS" /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r ps -o pid=,args= -p | grep -E 'pinfold|sleep' || true; }

assert_quiet() {
  local tries
  for ((tries = 0; tries < 50; tries++)); do
    [[ $(strays | grep -cv stress.sh) == 0 ]] && return
    sleep 0.1
  done
  strays
  return 1
}

# write_round LEGS SCRIPT
write_round() {
  mkdir -p briefs
  for ((leg = 0; leg < $1; leg++)); do echo "$2" >"briefs/$leg.sh"; done
  "$pinfold" new briefs/*.sh --model sh -o round.yaml --force >/dev/null
}

harvested() { find "$PINFOLD_HOME/runs" -path '*/artifacts/*' -type f | wc -l; }

# write_project ISSUES LABEL MERGE: in a new folder, with a state of its own.
write_project() {
  local number
  mkdir -p "$work/project-$1/.pinfold/"{agents,issues}
  cd "$work/project-$1"
  export PINFOLD_HOME=$work/state-$1
  git init -q -b main .
  git -c user.name=Stress -c user.email=stress@example.invalid commit -q --allow-empty -m First
  cat >.pinfold/agent.sh <<'END'
case $PINFOLD_PHASE in
  triage) echo '{"decision": "hitl"}' >"$LIONAGI_LEG_ARTIFACTS/result.json" ;;
  implement) echo "$PINFOLD_ISSUE" >"work-$((PINFOLD_ISSUE % 100))" ;;
  review) echo '{"recommended": "approve", "summary": "Good."}' >"$LIONAGI_LEG_ARTIFACTS/result.json" ;;
esac
END
  printf -- '---\ncommand: [sh, %s]\n---\n' "$PWD/.pinfold/agent.sh" >.pinfold/agents/a.md
  printf '[pipeline]\nmerge = "%s"\ncheck = "true"\n[phase.default]\nagent = "a"\n' "$3" >pinfold.toml
  for ((number = 1; number <= $1; number++)); do
    printf -- '---\ntitle: Issue %d\nlabels: [%s]\n---\n' "$number" "$2" >".pinfold/issues/$number.md"
  done
}

# assert_issues COUNT STATE
assert_issues() {
  [[ $("$pinfold" issue list --json | jq --arg state "$2" '[.data.issues[] | select(.state == $state)] | length') == "$1" ]]
}

scale() {
  local size
  write_round 1 'echo done >"$LIONAGI_LEG_ARTIFACTS/proof"'
  for size in $((${SCALE:-10000} / 10)) "${SCALE:-10000}"; do
    write_project "$size" pinfold-find manual
    seq "$size" >numbers
    measure "$size rounds, four at a time" xargs -a numbers -P 4 -I{} "$pinfold" run "$work/round.yaml"
    [[ $(harvested) == "$size" ]]
    measure "triage $size issues" "$pinfold" drive --until-idle
    assert_issues "$size" HITL_WAIT
    measure 'restart on them' "$pinfold" drive --until-idle
    measure 'list the rounds' "$pinfold" list --json
    measure 'list the issues' "$pinfold" issue list --json
    "${script%/*}/latency.sh" "$pinfold" "$work/round.yaml"
    measure 'remove the rounds' "$pinfold" gc --older-than 0
  done
}

merges() {
  local size
  for size in $((${PIPELINE:-1000} / 10)) "${PIPELINE:-1000}"; do
    write_project "$size" pinfold-ready auto
    measure "implement, check, review and merge $size issues" "$pinfold" drive --until-idle
    assert_issues "$size" MERGED
  done
}

parked() {
  local size driver before
  for size in $((${PIPELINE:-1000} / 10)) "${PIPELINE:-1000}"; do
    write_project "$size" pinfold-ready manual
    measure "take $size issues to an approval" "$pinfold" drive --until-idle
    assert_issues "$size" PARKED
    measure 'restart on them' "$pinfold" drive --until-idle
    "$pinfold" drive >driver.log 2>&1 &
    driver=$!
    one_more >/dev/null
    one_more
    before=$(cpu_ticks "$driver")
    sleep 10
    echo "  watching them takes $((($(cpu_ticks "$driver") - before) * 10 / $(getconf CLK_TCK)))% of a core"
    kill "$driver"
    wait "$driver"
  done
}

one_more() {
  local number
  number=$("$pinfold" issue new 'One more' --label pinfold-ready --json | jq .data.number)
  measure 'one more' timeout 600 sh -c 'until grep -qs "waits to be merged" "$0"; do sleep 0.05; done' ".pinfold/issues/$number.status.md"
}

# Those of the children that it has reaped, too.
cpu_ticks() { awk '{ print $14 + $15 + $16 + $17 }' "/proc/$1/stat"; }

crowd() {
  write_round 64 'setsid sleep 600 >&- 2>&- & sleep 3; echo done >"$LIONAGI_LEG_ARTIFACTS/proof"'
  seq 20 >numbers
  ulimit -n 1024
  measure '20 rounds of 64 legs at once' xargs -a numbers -P 20 -I{} "$pinfold" run round.yaml --max-concurrent 64
  [[ $(harvested) == 1280 ]]
}

flood() {
  write_round 1 'yes "a line of some length, as a build would print" | head -c 1G; grep VmHWM /proc/$PPID/status >&2'
  measure 'a leg prints 1 GiB' "$pinfold" run round.yaml
  [[ $(stat -c %s state/runs/*/logs/0.stdout) == $((1 << 30)) ]]
  echo "  its keeper: $(xargs <state/runs/*/logs/0.stderr)"
  measure 'show it' sh -c '"$0" logs last 0 | wc -c' "$pinfold"
}

busy_disk() {
  write_round 64 'echo done >"$LIONAGI_LEG_ARTIFACTS/proof"'
  measure '64 legs, on a quiet disk' "$pinfold" run round.yaml
  head -c 1G /dev/zero >ballast
  while [[ ! -e enough ]]; do head -c 2G /dev/zero >more-ballast; done &
  for _ in 1 2 3; do measure 'beside a heavy writer' "$pinfold" run round.yaml; done
  touch enough
  wait
  [[ $(harvested) == 256 ]]
}

full_disk() {
  # Only in a namespace of its own can any user have a small disk.
  if [[ -z ${HAS_OWN_MOUNTS:-} ]]; then
    HAS_OWN_MOUNTS=1 unshare --map-root-user --mount "$script" "$pinfold" full_disk | tail -n +2
    return
  fi
  mkdir state
  mount -t tmpfs -o size=8M,mode=700 small state
  write_round 4 'echo done >"$LIONAGI_LEG_ARTIFACTS/proof"; touch "up-$PINFOLD_LABEL"; until [ -e go ]; do sleep 0.1; done'
  "$pinfold" submit round.yaml >/dev/null
  until [[ $(find . -maxdepth 1 -name 'up-*' | wc -l) == 4 ]]; do sleep 0.1; done
  cat /dev/zero >state/ballast 2>/dev/null || true
  touch go
  "$pinfold" submit round.yaml 2>&1 | sed 's/^/  a submit meanwhile: /' || true
  "$pinfold" wait last --timeout 3 >/dev/null 2>&1 || true
  rm state/ballast
  "$pinfold" wait last --timeout 60 | sed 's/^/  with room again: /' || true
  echo "  harvested: $(harvested) of 4"
  (($(harvested) + $(find .lionagi -name proof 2>/dev/null | wc -l) >= 4))
  assert_quiet
  umount state
}

for trial in "$@"; do
  echo "$trial"
  work=$(mktemp -d)
  (
    cd "$work"
    export STRESS=$work PINFOLD_HOME=$work/state HOME=$work
    "$trial"
    assert_quiet
  )
  rm -rf "$work"
done
