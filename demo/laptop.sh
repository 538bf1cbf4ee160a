# shellcheck shell=sh disable=SC2034,SC2154 # run.sh sources this, and shares its variables.
# Two agents in work trees of one clone, with no server and no hook on the remote. This script plays
# Claude Code's part: it calls the hook around each tool, and gives the shell what the settings say.

# hook AGENT EVENT
hook() {
    printf '{"hook_event_name": "%s", "session_id": "%s", "cwd": "%s", "tool_name": "Bash", "tool_input": {"command": "make"}}' \
        "$2" "$1" "$here/$1" | git-fence harness claude-code --up
}

# tool AGENT COMMAND
tool() {
    hook "$1" PreToolUse >/dev/null
    status=0
    (cd "$here/$1" && CLAUDE_CODE_SESSION_ID=$1 GIT_CONFIG_PARAMETERS=$for_agents sh -ec "$2") >"$here/said" 2>&1 || status=$?
    hook "$1" PostToolUse >>"$here/said"
    return "$status"
}

said() { grep -o "$1" "$here/said" || wrong "it was not told \"$1\", but: $(cat "$here/said")"; }

echo
echo "On a laptop, after git fence up"
unset FENCE_ISSUER DATABASE_URL
here=$top/laptop
mkdir -p "$here/shop/db/migrations"
git init --quiet --bare --initial-branch=main "$here/shop.git"
git init --quiet --initial-branch=main "$here/shop"
echo "CREATE TABLE invoices (id integer);" >"$here/shop/db/migrations/0041_invoices.up.sql"
(
    cd "$here/shop" || exit
    git config user.name person && git config user.email person@example.com
    git add db && git commit --quiet --message "Start the shop"
    git remote add origin "$here/shop.git" && git push --quiet origin main
    git fence up claude-code >"$here/said" 2>&1 || wrong "$(cat "$here/said")"
    git worktree add --quiet ../a && git worktree add --quiet ../b
)
for_agents=$(sed -n 's/.*"GIT_CONFIG_PARAMETERS": "\(.*\)".*/\1/p' "$HOME/.claude/settings.json")
generate() { echo "echo 'ALTER TABLE invoices ADD $1 integer;' >db/migrations/0042_$1.up.sql; git add db; git commit -qm 'Add $1'"; }

tool a "$(generate total)"
told=$(said 'git-fence has acquired db/migrations for you')
hook a Stop
step A "generates 0042 in its work tree, and is told: $told"
tool b "$(generate cents)"
told=$(said 'the number 0042, which work tree a already has')
step B "generates 0042 in another, and is told at once that it has $told"
id=$(said 'git fence reviewed [0-9a-f]*')
tool b "$id" || wrong "$(cat "$here/said")"
refused_b() { if tool b "$1"; then wrong "B's 0042 was pushed"; fi && said '^BEHIND' >/dev/null; }
refused_b "git push --no-verify origin HEAD:main"
step B "pushes anyway, with plain git: BEHIND"
tool b "git fence check --fix; git commit -qm Renumber" || wrong "$(cat "$here/said")"
hook b Stop
step B "runs the command in that refusal, which makes its migration 0043"
for agent in a b; do
    tool $agent "git pull --quiet --rebase origin main; git push origin HEAD:main" || wrong "$(cat "$here/said")"
    hook $agent Stop
done
landed=
for file in $(git -C "$here/shop.git" ls-tree --name-only main:db/migrations); do
    landed="${landed:+$landed }${file%%_*}"
done
[ "$landed" = "0041 0042 0043" ] || wrong "main has $landed"
step "=" "both push with plain git, and main has $landed"
