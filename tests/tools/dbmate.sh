# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=db/migrations
use_packages node

set_up() {
    true
}

add() {
    dbmate new "$1"
    sed -i "/migrate:up/a $(sql "$1")" "$(restamp "$1" "$2")"
}

migrate() {
    dbmate --url "$DATABASE_URL?sslmode=disable" --no-dump-schema up
}
