#!/bin/sh
# The files that change most often, where a review or a test pays best.
set -eu
exec >"$LIONAGI_LEG_ARTIFACTS/report.md"

printf '# Hot spots\n\n'
if ! git rev-parse --quiet --verify HEAD >/dev/null; then
  echo 'There are no commits yet.'
  exit
fi
if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
  echo 'This clone is shallow, so the counts are low. To fetch the rest: git fetch --unshallow'
  echo
fi

commits=$(git rev-list --count --no-merges --max-count=1000 HEAD)
printf 'How many of the last %s commits changed each file:\n\n' "$commits"
git -c core.quotePath=false log --no-merges --no-renames --max-count=1000 --format= --name-only |
  awk 'NF { changes[$0]++ } END { for (path in changes) printf "    %6d  %s\n", changes[path], path }' |
  sort -k1,1rn -k2 | sed -n 1,20p
