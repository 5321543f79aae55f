#!/bin/sh
# What someone meant to come back to. The brackets keep this file from finding itself.
set -eu
exec >"$LIONAGI_LEG_ARTIFACTS/report.md"

# Prints a heading, then the first 50 lines of tracked text files that match a pattern.
section() {
  printf '\n## %s\n\n' "$1"
  git -c core.quotePath=false grep --no-color -I -n -E "$2" |
    awk 'NR <= 50 { print "    " substr($0, 1, 200) }
      END { if (NR == 0) print "None."; else if (NR > 50) print "\nAnd " NR - 50 " more." }'
}

echo '# Leftovers'
section 'Notes to self' '(^|[^[:alnum:]_])(TO[D]O|FIX[M]E|HA[C]K)([^[:alnum:]_]|$)'
section 'Conflict markers' '^(<{7}|>{7}) '
section 'Debugging aids' 'db[g]!\(|breakpoin[t]\(\)|debugge[r];|binding\.pr[y]'
section 'Tests that are switched off' '#\[ignor[e]|@pytest\.mark\.ski[p]|(it|test|describe)\.ski[p]\('
