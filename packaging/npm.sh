#!/bin/sh
# usage: npm.sh PROGRAMS_FOLDER VERSION OUT_FOLDER
# Makes npm's packages for `install.sh --package`, from programs that are already built: one that
# holds them, and the launcher, which is the same for every platform.
set -eu
umask 022
# shellcheck source=packaging/common.sh
. "$(dirname -- "$0")/common.sh"

[ $# -eq 3 ] || die "usage: npm.sh PROGRAMS_FOLDER VERSION OUT_FOLDER" 2
built=$1 version=$2
# Npm would take a/b.tgz for a repository on GitHub, so the advice below needs a full path.
output=$(CDPATH='' cd -- "$3" && pwd)

skip() {
    say "warning: no npm packages were made, because $1"
    exit
}

command -v npm >/dev/null || skip "npm is not on PATH"
platform=$(platform_of "$built/git-fence") || skip "the programs are not for x86-64 or arm64"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

copy_programs "$built" "$stage/native/bin"
cat >"$stage/native/package.json" <<TEXT
{
  "name": "@git-fence/$platform",
  "version": "$version",
  "description": "The programs of git-fence for $platform",
  "license": "$LICENSE",
  "os": ["${platform%-*}"],
  "cpu": ["${platform#*-}"],
  "preferUnplugged": true
}
TEXT

mkdir -p "$stage/launcher/bin"
cp "$project/packaging/launch.js" "$project/README.md" "$stage/launcher/"
for program in $CLIENT_PROGRAMS; do
    printf '#!/usr/bin/env node\nrequire("../launch.js")("%s");\n' "$program" >"$stage/launcher/bin/$program"
    chmod 755 "$stage/launcher/bin/$program"
done
cat >"$stage/launcher/package.json" <<TEXT
{
  "name": "git-fence",
  "version": "$version",
  "description": "$SUMMARY",
  "license": "$LICENSE",
  "bin": { "git-fence": "bin/git-fence", "fence-issuer": "bin/fence-issuer" },
  "engines": { "node": ">=18" },
  "optionalDependencies": {
    "@git-fence/darwin-arm64": "$version",
    "@git-fence/darwin-x64": "$version",
    "@git-fence/linux-arm64": "$version",
    "@git-fence/linux-x64": "$version"
  }
}
TEXT

for folder in native launcher; do cp "$project/LICENSE-MIT" "$project/LICENSE-APACHE" "$stage/$folder/"; done
(cd "$stage" && npm pack --offline --no-update-notifier --loglevel error --cache cache \
    --pack-destination "$output" ./native ./launcher >/dev/null)
files="$output/git-fence-$version.tgz $output/git-fence-$platform-$version.tgz"
say "done: write npm's two packages. Install them together: npm install --global --offline $files"
