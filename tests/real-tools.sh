#!/usr/bin/env bash
# Installs pinned versions of real tools, once, and runs the `#[ignore]`d tests that need them.
# Arguments go to the test binary: `tests/real-tools.sh claude` runs only the tests of that name.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/pinfold-real-tools

# npm_tool VARIABLE PACKAGE@VERSION: the tests find the package's node_modules in VARIABLE.
npm_tool() {
  local dir=$cache/npm/$2
  mkdir -p "$dir"
  (
    flock 9
    if [[ ! -e $dir/installed ]]; then
      npm install --prefix "$dir" --no-audit --no-fund --loglevel error "$2"
      touch "$dir/installed"
    fi
  ) 9>"$dir/lock"
  export "$1=$dir/node_modules"
}

# conda_tool VARIABLE PROGRAM VERSION: the tests find the program in VARIABLE.
conda_tool() {
  local dir=$cache/conda/$2-$3
  mkdir -p "$dir"
  (
    flock 9
    if [[ ! -e $dir/installed ]]; then
      if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install $2 from conda-forge, and is not on PATH." >&2
        exit 1
      fi
      micromamba create --quiet --yes --prefix "$dir/env" --override-channels --channel conda-forge "$2=$3"
      touch "$dir/installed"
    fi
  ) 9>"$dir/lock"
  export "$1=$dir/env/bin/$2"
}

conda_tool PINFOLD_TEST_GITEA gitea 1.25.5
npm_tool PINFOLD_TEST_CLAUDE @anthropic-ai/claude-code@2.1.358
npm_tool PINFOLD_TEST_CLAUDE_OLDER @anthropic-ai/claude-code@2.1.239
npm_tool PINFOLD_TEST_CLAUDE_UNFIT @anthropic-ai/claude-code@2.0.77
npm_tool PINFOLD_TEST_CODEX @openai/codex@0.177.4
npm_tool PINFOLD_TEST_GEMINI @google/gemini-cli@0.72.0
npm_tool PINFOLD_TEST_MCP_SDK @modelcontextprotocol/sdk@1.32.3
npm_tool PINFOLD_TEST_NODE_TYPES @types/node@20.19.0
npm_tool PINFOLD_TEST_OPENAPI @octokit/openapi@24.0.0
npm_tool PINFOLD_TEST_PLAYWRIGHT playwright-core@1.66.1
npm_tool PINFOLD_TEST_TYPESCRIPT typescript@7.1.2
npm_tool PINFOLD_TEST_OXLINT oxlint@1.100.0

PINFOLD_TEST_CHROMIUM=$(command -v chromium || command -v chromium-browser) || {
  echo "Chromium is needed for the status page's test, and is not on PATH." >&2
  exit 1
}
export PINFOLD_TEST_CHROMIUM

typescript() {
  "$PINFOLD_TEST_TYPESCRIPT/.bin/tsc" --strict --skipLibCheck --module nodenext --target es2024 "$@"
}

# client VARIABLE NAME MODULES: compiles tests/NAME.mts in a place from which it finds MODULES.
client() {
  local dir=$PWD/target/$2
  mkdir -p "$dir"
  cp "tests/$2.mts" "$dir"
  ln -sfn "$3" "$dir/node_modules"
  typescript --typeRoots "$PINFOLD_TEST_NODE_TYPES/@types" --types node "$dir/$2.mts"
  export "$1=$dir/$2.mjs"
}

"$PINFOLD_TEST_OXLINT/.bin/oxlint" --deny-warnings tests/*.mts runtime/src/web/assets/page.js
typescript --allowJs --checkJs --noEmit runtime/src/web/assets/page.js
client PINFOLD_TEST_MCP_CLIENT mcp-client "$PINFOLD_TEST_MCP_SDK"
client PINFOLD_TEST_BROWSER browser "$PINFOLD_TEST_PLAYWRIGHT"

if [[ -z ${PINFOLD_TEST_DATA:-} ]]; then
  echo "PINFOLD_TEST_DATA is not set, so the tests that read it are skipped." >&2
  set -- --skip recorded_streams --skip admission_vectors "$@"
fi
cargo test --workspace --tests -- --ignored --skip real_kills --skip soak "$@"
