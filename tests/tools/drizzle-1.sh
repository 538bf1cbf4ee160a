# shellcheck shell=sh disable=SC2034 # See README.md.
DRIZZLE_PACKAGES=drizzle-1
# shellcheck source=tests/tools/drizzle.sh
. "$TOOLS/drizzle.sh"
