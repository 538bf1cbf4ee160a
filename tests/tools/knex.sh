# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=migrations
use_packages node

set_up() {
    echo 'module.exports = { client: "pg", connection: process.env.DATABASE_URL };' >knexfile.js
}

add() {
    knex migrate:make "$1"
    sed -i "/exports.up/a return knex.raw('$(sql "$1")');" "$(restamp "$1" "$2")"
}

migrate() {
    knex migrate:latest
}
