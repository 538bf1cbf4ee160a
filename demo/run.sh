#!/bin/sh
# Replays a lost update with the real programs: first with leases alone, then with the fence.
# Everything happens in a temporary folder. It exits non-zero if either outcome is not as told.
set -eu

for tool in git curl fence-hook fence-issuer git-fence; do
    command -v "$tool" >/dev/null || { echo "The demo needs $tool on PATH." >&2 && exit 1; }
done

top=$(mktemp -d)
issuer_pid='' postgres_pid=''
clean_up() {
    if [ -n "$postgres_pid" ]; then kill -INT "$postgres_pid" && wait "$postgres_pid"; fi
    if [ -n "$issuer_pid" ]; then kill "$issuer_pid" && wait "$issuer_pid"; fi
    if [ -d "$top/laptop/shop" ]; then git -C "$top/laptop/shop" fence down >/dev/null || true; fi
    rm -rf "$top"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# Whatever the caller has set for git, the fence or PostgreSQL would change the story.
# shellcheck disable=SC2046 # The names have no spaces.
unset $(export -p | sed -En 's/^export ((GIT_|FENCE_|PG)[A-Za-z0-9_]*)=.*/\1/p' | grep -Evx 'FENCE_DEMO_DATABASE|GIT_EXEC_PATH') DATABASE_URL
unset XDG_DATA_HOME CLAUDE_CONFIG_DIR CLAUDE_ENV_FILE CLAUDE_PROJECT_DIR
export HOME="$top" GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 LC_ALL=C
branch=feat/billing-schema

step() { printf '  %s  %s\n' "$1" "$2"; }
wrong() { printf '\nThe demo went wrong: %s\n' "$1" >&2 && exit 1; }
field() { printf '%s' "$1" | sed -n "s/.*\"$2\":\"\{0,1\}\([0-9a-f]*\).*/\1/p"; }
post() { curl -q --silent --show-error --fail --noproxy '*' --max-time 20 "$url/v1/$1" --data "$2"; }
as() { agent=$1 && shift && git -C "$here/$agent" -c user.name="agent-$agent" -c user.email="$agent@example.com" "$@"; }

# A remote, two clones, and an issuer whose next token is 33.
set_up() {
    here=$top/$1
    mkdir "$here"
    if [ -n "$issuer_pid" ]; then kill "$issuer_pid" && wait "$issuer_pid"; fi
    fence-issuer recover --floor 32 --data "$here/issuer" >/dev/null 2>&1
    mkfifo "$here/ready"
    fence-issuer serve --listen 127.0.0.1:0 --data "$here/issuer" >"$here/ready" 2>"$here/issuer.log" &
    issuer_pid=$!
    read -r line <"$here/ready" || wrong "the issuer did not start: $(cat "$here/issuer.log")"
    url=${line##* }
    git init --quiet --bare --initial-branch=main "$here/shop.git"
    git -C "$here/shop.git" config receive.advertisePushOptions true
    git init --quiet --initial-branch=main "$here/a"
    as a commit --quiet --allow-empty --message "Start the shop"
    as a remote add origin "$here/shop.git"
    as a push --quiet origin main
    git clone --quiet "$here/shop.git" "$here/b"
}

acquire() {
    post acquire "{\"scope\": \"shop\", \"resources\": [\"db/migrations\", \"refs/heads/$branch\"],
                   \"holder\": \"agent-$1\", \"ttl_ms\": $2, \"wait_ms\": 10000}"
}

write_migration() {
    as "$1" checkout --quiet -B "$branch" origin/main
    mkdir -p "$here/$1/db/migrations"
    echo "ALTER TABLE invoices ADD COLUMN $2;" >"$here/$1/db/migrations/0042_billing.up.sql"
    as "$1" add db
    as "$1" commit --quiet --message "Add migration 0042"
}

# push AGENT GRANT ARGUMENTS...
push() {
    pusher=$1 grant=$2 && shift 2
    as "$pusher" push --quiet -o "fence=$(field "$grant" token)" -o "fence-proof=$(field "$grant" proof)" \
        origin "$@" 2>"$here/said"
}

on_the_remote() { git -C "$here/shop.git" log -1 --format=%an "$branch"; }

until_a_wakes() {
    a_grant=$(acquire a 300)
    write_migration a "total integer"
    step A "is granted db/migrations with token $(field "$a_grant" token), writes migration 0042, and stalls"
    b_grant=$(acquire b 60000)
    step B "is granted it with token $(field "$b_grant" token), once A's lease has run out"
    write_migration b "total_cents bigint"
    push b "$b_grant" "$branch" || wrong "B's push was refused: $(cat "$here/said")"
    post release "{\"token\": $(field "$b_grant" token), \"proof\": \"$(field "$b_grant" proof)\"}" >/dev/null
    step B "writes its own 0042, pushes $branch, and releases"
    step A "wakes, sure that it holds the lease, and force-pushes"
}

echo "With leases alone"
set_up unfenced
until_a_wakes
push a "$a_grant" --force "$branch" || wrong "A's push was refused with no fence there"
[ "$(on_the_remote)" = agent-a ] || wrong "A's push did not land"
step ! "the push lands. B's work is lost, and nobody is told"

echo
echo "With the fence"
set_up fenced
fence-hook install --bare "$here/shop.git" --issuer "$url" --guard-path db/migrations --guard-history \
    >"$here/said" 2>&1 || wrong "$(cat "$here/said")"
until_a_wakes
if push a "$a_grant" --force "$branch"; then wrong "A's stale push landed"; fi
grep -q '^remote: FENCED' "$here/said" || wrong "A's push failed, but not as FENCED: $(cat "$here/said")"
sed -n 's/^remote: \(.*[^ ]\) *$/       \1/p' "$here/said"
[ "$(on_the_remote)" = agent-b ] || wrong "B's commit is gone"
step "=" "B's work is intact"

# shellcheck source=demo/ways-round.sh
. "$(dirname "$0")/ways-round.sh"
# shellcheck source=demo/stale-work.sh
. "$(dirname "$0")/stale-work.sh"
# shellcheck source=demo/laptop.sh
. "$(dirname "$0")/laptop.sh"
