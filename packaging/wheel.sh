#!/bin/sh
# usage: wheel.sh PROGRAMS_FOLDER VERSION OUT_FOLDER
# Makes the wheel for `install.sh --package`, from programs that are already built. They go in as
# its scripts, so an installer puts the native programs themselves on the PATH.
set -eu
umask 022
# shellcheck source=packaging/common.sh
. "$(dirname -- "$0")/common.sh"

[ $# -eq 3 ] || die "usage: wheel.sh PROGRAMS_FOLDER VERSION OUT_FOLDER" 2
built=$1 output=$3
# Python spells 1.0.0-rc.1 as 1.0.0rc1.
version=$(echo "$2" | sed 's/-alpha\./a/; s/-beta\./b/; s/-rc\./rc/')

skip() {
    say "warning: no wheel was made, because $1"
    exit
}

if command -v wheel >/dev/null; then
    set -- wheel
elif python3 -m wheel version >/dev/null 2>&1; then
    set -- python3 -m wheel
else
    skip "wheel is not on PATH. It comes with Python's package of that name"
fi

platform=$(platform_of "$built/git-fence") || skip "the programs are not for x86-64 or arm64"
case $platform in
    darwin-x64) tags=macosx_11_0_x86_64 ;;
    darwin-arm64) tags=macosx_11_0_arm64 ;;
    linux-*)
        if [ "$platform" = linux-x64 ]; then processor=x86_64; else processor=aarch64; fi
        # Only static programs may promise to run on any Linux.
        if is_static "$built/git-fence" && is_static "$built/fence-issuer"; then
            tags="manylinux2014_$processor manylinux_2_17_$processor musllinux_1_1_$processor"
        else
            tags=linux_$processor
        fi
        ;;
esac

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
data=$stage/root/git_fence-$version.data
about=$stage/root/git_fence-$version.dist-info

copy_programs "$built" "$data/scripts"
mkdir -p "$about/licenses" "$stage/packed"
cp "$project/LICENSE-MIT" "$project/LICENSE-APACHE" "$about/licenses/"
cat - "$project/README.md" >"$about/METADATA" <<TEXT
Metadata-Version: 2.4
Name: git-fence
Version: $version
Summary: $SUMMARY
License-Expression: $LICENSE
License-File: LICENSE-MIT
License-File: LICENSE-APACHE
Description-Content-Type: text/markdown

TEXT
{
    printf 'Wheel-Version: 1.0\nGenerator: git-fence\nRoot-Is-Purelib: false\n'
    for tag in $tags; do echo "Tag: py3-none-$tag"; done
} >"$about/WHEEL"

"$@" pack --dest-dir "$stage/packed" "$stage/root" >/dev/null
name=$(ls "$stage/packed")
cp "$stage/packed/$name" "$output/"
say "done: write $output/$name. Give that file to uv tool install, or to pip install."
