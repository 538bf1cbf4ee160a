# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=migrations
use_packages migration-tools

set_up() {
    echo 'module.exports = new (require("typeorm").DataSource)({ type: "postgres", url: process.env.DATABASE_URL, migrations: ["migrations/*.js"] });' >source.js
}

add() {
    typeorm migration:create --outputJs --timestamp "$(echo "$2" | cut -c2-)" "$FOLDER/$1"
    sed -i "/async up/a await queryRunner.query('$(sql "$1")');" "$FOLDER"/*-"$1".js
}

migrate() {
    typeorm migration:run --dataSource source.js
}
