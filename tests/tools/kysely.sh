# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=migrations
use_packages migration-tools

set_up() {
    cat >migrate.mjs <<'END'
import fs from "node:fs/promises";
import path from "node:path";
import { FileMigrationProvider, Kysely, Migrator, PostgresDialect } from "kysely";
import pg from "pg";

const db = new Kysely({ dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: process.env.DATABASE_URL }) }) });
const provider = new FileMigrationProvider({ fs, path, migrationFolder: path.resolve("migrations") });
const { error } = await new Migrator({ db, provider }).migrateToLatest();
await db.destroy();
if (error) throw error;
END
}

add() {
    mkdir -p $FOLDER
    printf '%s\n' 'import { sql } from "kysely";' "export const up = (db) => sql.raw('$(sql "$1")').execute(db);" >"$FOLDER/$2_$1.mjs"
}

migrate() {
    node migrate.mjs
}
