# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=prisma/migrations
use_packages migration-tools

# The command line downloads its engine, so this calls the same engine's WebAssembly build.
set_up() {
    mkdir -p $FOLDER
    echo 'provider = "postgresql"' >$FOLDER/migration_lock.toml
    cat >migrate.mjs <<'END'
import fs from "node:fs";
import { PrismaPg } from "@prisma/adapter-pg";
import { bindMigrationAwareSqlAdapterFactory } from "@prisma/driver-adapter-utils";

const home = new URL("../node_modules/@prisma/schema-engine-wasm/", import.meta.url);
const glue = await import(new URL("schema_engine_bg.js", home));
const code = new WebAssembly.Module(fs.readFileSync(new URL("schema_engine_bg.wasm", home)));
const { exports } = new WebAssembly.Instance(code, { "./schema_engine_bg.js": glue });
glue.__wbg_set_wasm(exports);
exports.__wbindgen_start?.();

const baseDir = "prisma/migrations";
const read = (path) => fs.readFileSync(`${baseDir}/${path}`, "utf8");
const migrationDirectories = fs.readdirSync(baseDir).filter((name) => !name.endsWith(".toml")).sort()
    .map((path) => ({ path, migrationFile: { path: "migration.sql", content: { tag: "ok", value: read(`${path}/migration.sql`) } } }));
const lockfile = { path: "migration_lock.toml", content: read("migration_lock.toml") };
const adapter = bindMigrationAwareSqlAdapterFactory(new PrismaPg({ connectionString: process.env.DATABASE_URL }));
const engine = await glue.SchemaEngine.new({ datamodels: [["schema.prisma", 'datasource db {\nprovider = "postgresql"\n}']] }, () => {}, adapter);
await engine.applyMigrations({ migrationsList: { baseDir, lockfile, shadowDbInitScript: "", migrationDirectories }, filters: { externalTables: [], externalEnums: [] } });
process.exit(0);
END
}

add() {
    mkdir "$FOLDER/$2_$1"
    sql "$1" >"$FOLDER/$2_$1/migration.sql"
}

migrate() {
    node migrate.mjs
}
