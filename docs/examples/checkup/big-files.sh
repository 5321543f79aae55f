#!/bin/sh
# What makes a clone heavy: the largest files now, and the largest in all of history.
set -eu
exec >"$LIONAGI_LEG_ARTIFACTS/report.md"

# Reads "OBJECT PATH" lines, and prints the ten largest files among them.
largest() {
  git cat-file --batch-check='%(objectsize) %(objecttype) %(rest)' |
    awk '$2 == "blob"' | sort -rn |
    awk '{ size = $1; sub(/^[^ ]+ [^ ]+ /, "") }
      !seen[$0]++ && ++shown <= 10 { printf "    %8d KiB  %s\n", (size + 1023) / 1024, $0 }
      END { if (!shown) print "None." }'
}

printf '# Big files\n\n## Tracked now\n\n'
git -c core.quotePath=false ls-files --stage | sed 's/^[0-7]* \([0-9a-f]*\) [0-3]/\1/' | largest

printf '\n## In history, each at its largest\n\n'
git rev-list --objects --all --missing=allow-any | largest
