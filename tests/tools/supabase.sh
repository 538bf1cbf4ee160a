# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=supabase/migrations
use_packages migration-tools
export DO_NOT_TRACK=1 SUPABASE_NO_UPDATE_NOTIFIER=1

set_up() {
    echo supabase/.temp >.gitignore
}

add() {
    supabase migration new "$1"
    sql "$1" >"$(restamp "$1" "$2")"
}

migrate() {
    supabase db push --yes --db-url "$DATABASE_URL?sslmode=disable"
}
