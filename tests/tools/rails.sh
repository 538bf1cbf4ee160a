# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=db/migrate

set_up() {
    cat >migrate.rb <<'END'
require "logger"
require "active_record"

ActiveRecord::Base.establish_connection(ENV["DATABASE_URL"])
ActiveRecord::MigrationContext.new("db/migrate", ActiveRecord::SchemaMigration).migrate
END
}

add() {
    mkdir -p $FOLDER
    printf '%s\n' "class T$(echo "$1" | sed 's/^t_\(.\)/\U\1/') < ActiveRecord::Migration[6.1]" \
        "  def change = create_table(:$1)" end >"$FOLDER/$2_$1.rb"
}

migrate() {
    /usr/bin/ruby migrate.rb
}
