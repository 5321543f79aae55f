#!/bin/sh
# What the project depends on: every manifest and lock file, and what the TOML lock files pin.
set -eu
exec >"$LIONAGI_LEG_ARTIFACTS/report.md"

# Lists the tracked files that have one of these names, in any folder.
tracked() {
  for name; do git -c core.quotePath=false ls-files ":(glob)**/$name"; done
}

printf '# Dependencies\n\n## Manifests and lock files\n\n'
tracked Cargo.toml package.json pyproject.toml 'requirements*.txt' go.mod Gemfile pom.xml \
  '*.lock' '*-lock.json' '*-lock.yaml' go.sum |
  sort | awk '{ print "    " $0 } END { if (NR == 0) print "None." }'

tracked Cargo.lock poetry.lock uv.lock | while IFS= read -r lock; do
  printf '\n## %s\n\n' "$lock"
  git show ":./$lock" | awk -F '"' '
    /^name = / { name = $2 }
    /^version = "/ { if (!copies[name]++) names[++total] = name; pins[name] = pins[name] " " $2 }
    END {
      print "Packages pinned at more than one version:\n"
      for (i = 1; i <= total; i++) if (copies[names[i]] > 1) { print "    " names[i] pins[names[i]]; twice++ }
      if (!twice) print "None."
      print "\nAll " total + 0 " packages:\n"
      for (i = 1; i <= total; i++) print "    " names[i] pins[names[i]]
    }'
done
