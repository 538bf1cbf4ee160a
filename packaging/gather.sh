#!/bin/sh
# usage: gather.sh OUT_FOLDER PART_FOLDER...
# Puts what release.sh has made on each platform into one empty folder, and adds SHA256SUMS.
set -eu
# shellcheck source=packaging/common.sh
. "$(dirname -- "$0")/common.sh"

[ $# -ge 2 ] || die "usage: gather.sh OUT_FOLDER PART_FOLDER..." 2
output=$1
shift
for part; do
    [ -n "$(ls "$part" 2>/dev/null)" ] || die "$part holds no packages; make them with release.sh"
done
mkdir -p "$output"
[ -z "$(ls -A "$output")" ] || die "$output is not empty; name a new folder" 2

# Every part has npm's launcher, and one is kept.
for part; do cp "$part"/* "$output/"; done
cd "$output"
if command -v sha256sum >/dev/null; then sums=$(sha256sum -- *); else sums=$(shasum -a 256 -- *); fi
echo "$sums" | tee SHA256SUMS
