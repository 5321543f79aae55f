#!/bin/sh
# Takes three issues to merged, offline, in a throwaway repository. agent.sh plays every agent.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
demo=$(mktemp -d "${TMPDIR:-/tmp}/pinfold-demo.XXXXXX")
export PINFOLD_HOME="$demo/state" GIT_CONFIG_GLOBAL=/dev/null
mkdir -p "$demo/toolbox/.pinfold/agents"
cd "$demo/toolbox"

cp "$here/agent.sh" .pinfold/agent.sh
printf -- '---\ncommand: [.pinfold/agent.sh]\n---\n' >.pinfold/agents/scripted.md
cat >pinfold.toml <<'END'
[pipeline]
merge = "auto"
check = 'for tool in *.sh; do sh -n "$tool" || exit; done'

[phase.default]
agent = "scripted"
END
echo 'echo 1.0' >version.sh
git init --quiet --initial-branch=main
git add --all
git -c user.name=demo -c user.email=demo@localhost commit --quiet --message 'Start a toolbox'

pinfold issue new 'Add greet.sh' --body 'It greets the name given, or the world.' --label pinfold-find
pinfold issue new 'Add count.sh' --body 'It counts to three.' --label pinfold-ready
pinfold issue new 'Release 1.1' --label pinfold-find --label P0
echo
pinfold drive --until-idle
echo
pinfold timeline 1
echo
git --no-pager log --oneline --graph
printf '\nTo look around:  cd %s; export PINFOLD_HOME=%s\n' "$PWD" "$PINFOLD_HOME"
printf 'To clean up:     rm -rf %s\n' "$demo"
