# shellcheck shell=sh
# Installs the migration tools that tests/tools drives. It is sourced after provide.sh.

provide_django_and_alembic() {
    from_pypi_into python 'alembic>=1,<2' 'django>=5,<6' 'psycopg[binary]>=3,<4'
}

provide_migration_tools() {
    from_debian /usr/share/doc/ruby-activerecord:ruby-activerecord /usr/share/doc/ruby-pg:ruby-pg /usr/bin/php:php-cli \
        /usr/share/doc/php-pgsql:php-pgsql /usr/share/php/Illuminate/Database:php-illuminate-database \
        /usr/share/php/Illuminate/Filesystem:php-illuminate-filesystem
    from_npm_into migration-tools pg@8 drizzle-kit@0.31.11 drizzle-orm@0.45.4 kysely@0.28 postgrator@8 supabase@3.5 typeorm@1.1 \
        @prisma/adapter-pg@7 @prisma/driver-adapter-utils@7 \
        @prisma/schema-engine-wasm@7.1.1-3.c2990dca591cba766e3b7ef5d9e8a84796e47ab7
    from_npm_into drizzle-1 pg@8 drizzle-kit@1.0.0-rc.6 drizzle-orm@1.0.0-rc.6
}
