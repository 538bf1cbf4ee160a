# shellcheck shell=sh disable=SC2154 # run.sh sources this, and shares its variables.
# Each agent has a branch of its own, so no token is stale at the moment that matters. The work is.

add_migration() {
    mkdir -p "$here/$1/db/migrations"
    echo "$3" >"$here/$1/db/migrations/$2"
    as "$1" add db
    as "$1" commit --quiet --message "Add $2"
}

echo
echo "With a branch for each agent, under the rules that git fence init writes"
unset DATABASE_URL
set_up stale-work
export FENCE_ISSUER="$url"
fence-hook install --bare "$here/shop.git" --issuer "$url" --repo-rules >"$here/said" 2>&1 || wrong "$(cat "$here/said")"
add_migration a 0041_invoices.sql "CREATE TABLE invoices (id integer);"
must a init
as a add .git-fence.toml
as a commit --quiet --message "Take turns on migrations"
as a push --quiet origin main
as b pull --quiet
as a switch --quiet --create totals
as b switch --quiet --create cents

must a acquire db/migrations
add_migration a 0042_total.sql "ALTER TABLE invoices ADD COLUMN total integer;"
must a renew --ttl 100ms
step A "is granted db/migrations, writes 0042 on its branch, and stalls"
must b acquire db/migrations
add_migration b 0042_cents.sql "ALTER TABLE invoices ADD COLUMN total_cents bigint;"
must b push
must b release
step B "takes over, writes 0042 on its own branch, pushes, and releases"

refused "pushes" fence a push
must a acquire db/migrations
refused "acquires again without reading, and pushes" fence a push
sed -n 's/^ *\(+ALTER.*\)/       \1/p' "$here/said"
must a reviewed "$(sed -n 's/.*git fence reviewed \([0-9a-f]*\).*/\1/p' "$here/said")"
refused "says that it has read that, and pushes the same work" fence a push
sed -n 's/^BEHIND: /       /p' "$here/said"
must a check --fix
as a commit --quiet --message "Renumber to 0043"
must a push
step A "runs check --fix, which makes it 0043, and its push lands"

as a fetch --quiet
as a merge --quiet --no-edit origin/cents
must a acquire refs/heads/main
must a push origin HEAD:main
landed=$(git -C "$here/shop.git" ls-tree --name-only main:db/migrations)
expected=$(printf '%s\n' 0041_invoices.sql 0042_cents.sql 0043_total.sql)
[ "$landed" = "$expected" ] || wrong "main has $landed"
step "=" "both are merged, and main has one 0042"
