# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=alembic/versions

set_up() {
    alembic init alembic
    cat >alembic/env.py <<'END'
import os
import sqlalchemy
from alembic import context

with sqlalchemy.create_engine(os.environ["DATABASE_URL"].replace("postgres:", "postgresql+psycopg:", 1)).begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
END
}

add() {
    mkdir -p $FOLDER
    alembic revision --message "$1" --rev-id "$(echo "$1" | md5sum | cut -c1-12)"
    sed -i "0,/^    pass/s//    op.create_table('$1', sa.Column('id', sa.Integer))/" "$FOLDER"/*_"$1".py
}

migrate() {
    alembic upgrade head
}
