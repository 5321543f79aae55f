#!/usr/bin/env bash
# Prints docs/cli.md, from the binaries in a directory: tests/cli-reference.sh target/debug >docs/cli.md
set -euo pipefail
shopt -s inherit_errexit
PATH=$(realpath "$1"):$PATH

describe() {
  local help command
  help=$(COLUMNS=100 "$@" --help </dev/null | sed 's/ *$//')
  printf "\n## %s\n\n\`\`\`text\n%s\n\`\`\`\n" "$*" "$help"
  while read -r command; do
    describe "$@" "$command"
  done < <(sed -n '/^Commands:/,/^$/{/^  help /d; s/^  \([a-z]\+\).*/\1/p}' <<<"$help")
}

echo '# Command reference'
echo
echo "\`tests/cli-reference.sh\` generates this page from \`--help\`."
describe pinfold
describe pinfold-sim
