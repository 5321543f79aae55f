# shellcheck shell=sh
# A scripted agent for every phase. A test redefines the functions that its story is about.

# Takes the summary of a finding.
reject() {
  printf '{"recommended": "request-changes", "findings": [{"summary": "%s"}]}' "$1" \
    >"$LIONAGI_LEG_ARTIFACTS/result.json"
}
approve() { echo '{"recommended": "approve"}' >"$LIONAGI_LEG_ARTIFACTS/result.json"; }
change() { echo "$PINFOLD_PHASE $PINFOLD_LAP" >>"work-$PINFOLD_ISSUE"; }

triage() { echo '{"decision": "plan"}' >"$LIONAGI_LEG_ARTIFACTS/result.json"; }
plan() { echo "Begin at the beginning." >"$LIONAGI_LEG_ARTIFACTS/plan.md"; }
implement() { change; }
review() { approve; }
diagnose() { echo "The flange is loose." >"$LIONAGI_LEG_ARTIFACTS/diagnosis.md"; }
hitl() { change; }
check() { true; }
setup() { true; }

# Succeeds the first time that it is called in a test.
once() { mkdir "$SANDBOX/once" 2>/dev/null; }

act() {
  echo "$PINFOLD_ISSUE $PINFOLD_PHASE" >>"$SANDBOX/calls"
  cat >"$SANDBOX/prompt-$PINFOLD_ISSUE-$PINFOLD_PHASE"
  "$PINFOLD_PHASE"
}
