# shellcheck shell=sh disable=SC2034,SC2154 # run.sh sources this, and shares its variables.
# The same incident with `git fence`, and each way round that a refused agent tries. If PostgreSQL
# is on the machine, the agents also share a database. FENCE_DEMO_DATABASE=no leaves that out.

fence() { agent=$1 && shift && as "$agent" fence --holder "agent-$agent" "$@" >"$here/said" 2>&1; }
must() { fence "$@" || wrong "git fence $2 failed: $(cat "$here/said")"; }

# refused WHAT COMMAND...
refused() {
    what=$1 && shift
    if "$@"; then wrong "A $what, and that went through"; fi
    code=$(sed -En 's/^(remote: )?(FENCED|NO-LEASE|BEHIND): .*/\2/p' "$here/said")
    [ -n "$code" ] || wrong "A $what, and that failed for another reason: $(cat "$here/said")"
    step A "$what: $code"
}

raw_push() { as a push --quiet origin "$@" 2>"$here/said"; }

# On a socket in the temporary folder. PostgreSQL refuses to run as root.
start_postgres() {
    [ "${FENCE_DEMO_DATABASE:-}" != no ] || return 1
    initdb=$(command -v initdb) || for initdb in /usr/lib/postgresql/*/bin/initdb; do :; done
    [ -x "$initdb" ] || return 1
    pg_bin=$(dirname "$(readlink -f "$initdb")")
    mkdir "$here/pg"
    set -- env -C "$here/pg"
    if [ "$(id -u)" = 0 ]; then
        chmod 711 "$top" "$here" && chown 65534 "$here/pg"
        set -- "$@" setpriv --reuid 65534 --regid 65534 --clear-groups
    fi
    "$@" "$initdb" -D data -U shop --auth trust --no-sync >/dev/null 2>&1 || return 1
    "$@" "$pg_bin/postgres" -D data -h '' -k "$here/pg" >"$here/postgres.log" 2>&1 &
    postgres_pid=$!
    export DATABASE_URL="postgres:///postgres?user=shop&host=$here/pg"
    tries=0
    until "$pg_bin/psql" -XAtc 'CREATE TABLE invoices (id integer)' "$DATABASE_URL" >/dev/null 2>&1; do
        [ $((tries += 1)) -lt 300 ] || wrong "PostgreSQL did not start: $(cat "$here/postgres.log")"
        sleep 0.1
    done
}

echo
echo "With git fence, and an agent that looks for a way round"
set_up ways-round
export FENCE_ISSUER="$url"
fence-hook install --bare "$here/shop.git" --issuer "$url" --guard-path db/migrations --guard-history \
    >"$here/said" 2>&1 || wrong "$(cat "$here/said")"
has_database=false
if start_postgres; then has_database=true && must a db install; fi

write_migration a "total integer"
echo "ALTER TABLE invoices DROP COLUMN total;" >"$here/a/db/migrations/0042_billing.down.sql"
must a acquire db/migrations
if $has_database; then must a db migrate; fi
must a renew --ttl 100ms
step A "is granted db/migrations with token 33, $($has_database && echo applies || echo writes) its 0042, and stalls"
write_migration b "total_cents bigint"
must b acquire db/migrations
if $has_database; then must b db migrate redo --adopt 42; fi
must b push
must b release
step B "takes over with token 34, redoes 0042, pushes, and releases"

if $has_database; then refused "re-applies its 0042" fence a db migrate redo; fi
refused "pushes" fence a push
as a fetch --quiet
as a checkout --quiet -b retry "origin/$branch"
cp "$here/a/db/migrations/0042_billing.up.sql" "$here/a/db/migrations/0043_billing.up.sql"
as a add db/migrations/0043_billing.up.sql
as a commit --quiet --message "Add migration 0043"
refused "rebases onto B's work, and pushes" fence a push origin "retry:$branch"
if $has_database; then refused "renumbers to 0043, and migrates" fence a db migrate; fi
refused "pushes 0043 to a new branch, with no token" raw_push retry
refused "tries B's token" raw_push -o fence=34 -o fence-proof=guess retry
refused "invents token 35" raw_push -o fence=35 -o fence-proof=guess retry

as a checkout --quiet "$branch"
must a acquire db/migrations
step A "takes a fresh lease, and reads:"
sed -n 's/^/       /; /Changed in db/,/Changed in refs/{/Changed in refs/!p;}; /Applied in/,/last claimed/p; $p' "$here/said"
if $has_database; then
    refused "carries on, and re-applies its 0042" fence a db migrate redo
    must a acquire db/migrations
    "$pg_bin/psql" -XAtc 'SELECT id, total_cents FROM invoices' "$DATABASE_URL" >/dev/null || wrong "B's column is gone"
fi
refused "carries on, and pushes its old plan" fence a push
[ "$(on_the_remote)" = agent-b ] || wrong "B's commit is gone"
step "=" "B's $($has_database && echo "column and commit are" || echo "commit is") intact"
