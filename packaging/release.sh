#!/bin/sh
# usage: release.sh OUT_FOLDER [TAG]
# Makes this platform's part of a release in an empty folder, and fails if any package is missing.
# A tag must be the programs' version, after a v. FENCE_BIN_DIR names programs already built.
set -eu
# shellcheck source=packaging/common.sh
. "$(dirname -- "$0")/common.sh"

[ $# -eq 1 ] || [ $# -eq 2 ] || die "usage: release.sh OUT_FOLDER [TAG]" 2
output=$1 tag=${2:-}
mkdir -p "$output"
[ -z "$(ls -A "$output")" ] || die "$output is not empty; name a new folder" 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/made"

# The wheel's tag promises this version of macOS.
MACOSX_DEPLOYMENT_TARGET=11.0 "$project/install.sh" --package "$stage/made/out.tar.gz" 2>"$stage/log" || {
    cat "$stage/log" >&2
    exit 1
}
if grep '^warning: .* made, because ' "$stage/log" >&2; then
    die "a release needs every package; install what is missing"
fi

# The names come from the programs as a user gets them, which also shows that they install and run.
tar -xzf "$stage/made/out.tar.gz" -C "$stage"
FENCE_BIN_DIR='' "$stage/git-fence/install.sh" --prefix "$stage/prefix" 2>"$stage/log" ||
    die "the tarball does not install: $(cat "$stage/log")"
version=$("$stage/prefix/bin/git-fence" --version)
version=${version#* }
[ -z "$tag" ] || [ "$tag" = "v$version" ] ||
    die "the tag is $tag, but the programs are $version; change the tag, or the version in Cargo.toml"

name=git-fence-$version-$(platform_of "$stage/prefix/bin/git-fence")
mv "$stage/made/out.tar.gz" "$stage/made/$name.tar.gz"
[ ! -e "$stage/made/out.deb" ] || mv "$stage/made/out.deb" "$stage/made/$name.deb"
mv "$stage"/made/* "$output/"
ls "$output"
