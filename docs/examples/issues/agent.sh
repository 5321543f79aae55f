#!/bin/sh
# Stands in for an agent in every phase. Like one, it works in the worktree, reads its
# prompt on standard input, and answers in its artifacts directory.
set -eu
prompt=$(cat)
answer() { printf '%s\n' "$2" >"$LIONAGI_LEG_ARTIFACTS/$1"; }
was_told() { printf '%s\n' "$prompt" | grep -qF "$1"; }

case "$PINFOLD_PHASE $PINFOLD_ISSUE" in
  'triage 1') answer result.json '{"decision": "plan", "summary": "a new tool needs a plan"}' ;;
  'triage '*) answer result.json '{"decision": "ready", "summary": "a one-line change"}' ;;
  'plan '*) answer plan.md 'Write greet.sh, which prints a greeting for its first argument.' ;;

  # The first try forgets the default. The reviewer's finding reaches the second.
  'implement 1')
    if was_told 'greets nobody'; then default=':-world'; else default=''; fi
    echo "echo \"Hello, \${1$default}!\"" >greet.sh
    ;;
  # The first try fails the check. The diagnosis reaches the second.
  'implement 2')
    echo "for n in 1 2 3; do echo \$n" >count.sh
    if was_told 'never closed'; then echo 'done' >>count.sh; fi
    ;;
  'implement 3') echo 'echo 1.1' >version.sh ;;

  'diagnose '*) answer diagnosis.md 'The loop in count.sh is never closed.' ;;
  'review '*)
    if [ "$PINFOLD_ISSUE" = 1 ] && [ "$(sh greet.sh)" != 'Hello, world!' ]; then
      answer result.json '{"recommended": "request-changes", "summary": "One case is missing.",
        "findings": [{"file": "greet.sh", "line": 1, "summary": "with no name it greets nobody"}]}'
    else
      answer result.json '{"recommended": "approve", "summary": "It does what the issue asks."}'
    fi
    ;;
  *) echo "the script has no $PINFOLD_PHASE for issue $PINFOLD_ISSUE" >&2 && exit 1 ;;
esac
