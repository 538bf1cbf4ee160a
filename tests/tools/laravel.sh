# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=database/migrations

set_up() {
    cat >migrate.php <<'END'
<?php
require "Illuminate/Database/autoload.php";
require "Illuminate/Filesystem/autoload.php";

$capsule = new Illuminate\Database\Capsule\Manager;
$capsule->addConnection(["driver" => "pgsql", "url" => getenv("DATABASE_URL")]);
$capsule->setAsGlobal();
$records = new Illuminate\Database\Migrations\DatabaseMigrationRepository($capsule->getDatabaseManager(), "migrations");
$records->repositoryExists() || $records->createRepository();
$files = new Illuminate\Filesystem\Filesystem;
(new Illuminate\Database\Migrations\Migrator($records, $capsule->getDatabaseManager(), $files))->run(["database/migrations"]);
END
}

add() {
    mkdir -p $FOLDER
    printf '%s\n' '<?php return new class extends Illuminate\Database\Migrations\Migration {' \
        "public function up() { Illuminate\\Database\\Capsule\\Manager::statement('$(sql "$1")'); } };" \
        >"$FOLDER/$(echo "$2" | sed -E 's/(....)(..)(..)/\1_\2_\3_/')_$1.php"
}

migrate() {
    /usr/bin/php migrate.php
}
