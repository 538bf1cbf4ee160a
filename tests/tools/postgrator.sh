# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=sql/migrations
use_packages migration-tools

set_up() {
    cat >migrate.mjs <<'END'
import pg from "pg";
import Postgrator from "postgrator";

const client = new pg.Client(process.env.DATABASE_URL);
await client.connect();
const execQuery = (query) => client.query(query);
await new Postgrator({ migrationPattern: "sql/migrations/*", driver: "pg", database: client.database, execQuery }).migrate();
await client.end();
END
}

add() {
    mkdir -p $FOLDER
    sql "$1" >"$FOLDER/$2.do.$1.sql"
    echo "DROP TABLE $1;" >"$FOLDER/$2.undo.$1.sql"
}

migrate() {
    node migrate.mjs
}
