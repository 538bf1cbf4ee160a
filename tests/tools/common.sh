# shellcheck shell=sh disable=SC2034 # See README.md.

# A project finds its packages above it, so that none of them is committed.
use_packages() {
    [ -e ../node_modules ] || ln -s "$FENCE_TEST_TOOLS/$1/node_modules" ../node_modules
    PATH=$FENCE_TEST_TOOLS/$1/node_modules/.bin:$PATH
}

# restamp TABLE VERSION: gives what a generator has just made for TABLE that version, and prints its path.
restamp() {
    for made in "$FOLDER"/*"$1"*; do
        new=$FOLDER/$2$(basename "$made" | sed 's/^[0-9]*//')
        [ "$made" = "$new" ] || mv "$made" "$new"
        echo "$new"
    done
}

sql() {
    echo "CREATE TABLE $1 (id integer);"
}

PATH=$FENCE_TEST_TOOLS/python/bin:$PATH
export PYTHONDONTWRITEBYTECODE=1
