#!/usr/bin/env bash
# Prints the median milliseconds of each way to read a project's state: command, MCP tool and page.
#
#   tests/latency.sh PINFOLD MANIFEST
#
# Run it in a project that has an issue 1 with a job. MANIFEST has a leg `0` that leaves a file `proof`.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

pinfold=$(realpath -e "$1")
manifest=$(realpath -e "$2")
scratch=$(mktemp -d)
servers=()
trap '((${#servers[@]} == 0)) || kill "${servers[@]}"; wait; rm -r "$scratch"' EXIT

# median NAME COMMAND...
median() {
  local run began
  for run in {1..7}; do
    began=${EPOCHREALTIME/./}
    "${@:2}" >"$scratch/said" || { cat "$scratch/said" >&2 && return 1; }
    echo $((${EPOCHREALTIME/./} - began)) >"$scratch/took-$run"
  done
  sort -n "$scratch"/took-* | awk -v name="$1" 'NR == 4 { printf "    %-36s %8.1f\n", name, $1 / 1000 }'
}

commands() {
  local words
  for words in 'status last' 'output last' 'logs last 0' list 'list --json' reap 'gc --dry-run' "check $manifest" \
    'issue list' 'issue show 1' 'timeline 1' 'drive --dry-run' evidence; do
    # shellcheck disable=SC2086 # They are several words.
    median "pinfold ${words% /*}" "$pinfold" $words
  done
  median 'pinfold run' "$pinfold" run "$manifest" 2>/dev/null
}

# Requests and replies take turns, so `head` cannot read past its own.
ask() {
  echo "{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"$1\", \"params\": $2}" >&3
  head -n 1 <&4 >"$scratch/reply"
  [[ $(<"$scratch/reply") != *'"isError":true'* && $(<"$scratch/reply") == *'"result":'* ]]
}

call() { ask tools/call "{\"name\": \"$1\", \"arguments\": {$2}}"; }

submit_and_wait() { call manifest_submit "\"manifest\": \"$manifest\"" && call job_wait '"run_id": "last"'; }

tools() {
  mkfifo "$scratch"/{requests,replies}
  "$pinfold" mcp <"$scratch/requests" >"$scratch/replies" &
  exec 3>"$scratch/requests" 4<"$scratch/replies"
  ask initialize '{"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "latency", "version": "1"}}'
  echo '{"jsonrpc": "2.0", "method": "notifications/initialized"}' >&3
  local last='"run_id": "last"'
  median job_status call job_status "$last"
  median job_output call job_output "$last"
  median job_logs call job_logs "$last, \"label\": \"0\""
  median job_artifact call job_artifact "$last, \"path\": \"0/proof\""
  median job_list call job_list ''
  median 'manifest_submit, job_wait' submit_and_wait
  exec 3>&- 4<&-
}

pages() {
  local path address
  mkfifo "$scratch/announced"
  "$pinfold" drive --listen 0 >"$scratch/announced" 2>&1 &
  servers+=($!)
  exec 5<"$scratch/announced"
  address=$(grep -om 1 'http://[^ ]*token=[[:alnum:]_-]*' <&5)
  cat <&5 >/dev/null &
  # A driver begins by reading every issue. Pages are timed once it has taken up a new one.
  local newest
  newest=$("$pinfold" issue new Newest --label pinfold-hitl --json | jq .data.number)
  until [[ -e .pinfold/issues/$newest.status.md || $("$pinfold" timeline "$newest" --json | jq '.data.entries | length') != 0 ]]; do sleep 0.2; done
  for path in '' issues issues/1 issues/1/runs/last rounds rounds/last director evidence metrics api/overview api/scheduling/status; do
    median "/$path" curl -fsS "${address/\/\?//$path?}"
  done
}

commands
tools
pages
