# shellcheck shell=sh
# Installs the harnesses that tests/e2e/agent/real_harnesses.rs runs. It is sourced after
# tests/provide.sh. docs/harnesses.md names the same versions.

HARNESSES="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
    opencode-ai@1.19.5 @github/copilot@1.0.102"

provide_harnesses() {
    from_debian /usr/sbin/ip:iproute2
    from_conda_forge node nodejs=22 "$FENCE_TEST_TOOLS/for-harnesses"
    folder=$FENCE_TEST_TOOLS/harnesses
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$HARNESSES" ] || return 0
    echo "Installing: the harnesses"
    mkdir -p "$folder"
    # shellcheck disable=SC2086 # A list of names.
    PATH=$FENCE_TEST_TOOLS/for-harnesses/node/bin:$PATH npm install --silent --ignore-scripts --prefix "$folder" $HARNESSES
    echo "$HARNESSES" >"$folder/installed"
}
