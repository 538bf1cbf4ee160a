# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=drizzle
use_packages "${DRIZZLE_PACKAGES:-migration-tools}"

set_up() {
    mkdir schema
    echo '{}' >package.json
    echo 'export default { dialect: "postgresql", schema: "./schema", out: "./drizzle", dbCredentials: { url: process.env.DATABASE_URL } };' >drizzle.config.js
}

add() {
    printf '%s\n' 'import { pgTable, integer } from "drizzle-orm/pg-core";' \
        "export const $1 = pgTable('$1', { id: integer() });" >"schema/$1.ts"
    drizzle-kit generate --name "$1"
}

# The generator works from the snapshots, so a fork among them is a failure too.
migrate() {
    drizzle-kit check && drizzle-kit migrate
}
