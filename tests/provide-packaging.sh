# shellcheck shell=sh
# Installs what tests/e2e/packages/ makes and installs the packages with. It is sourced after
# tests/provide.sh.

PACKAGING_TOOLS="uv==0.13.8 wheel==0.45.1"

provide_packaging() {
    from_debian npm:npm /usr/bin/python3:python3 bsdtar:libarchive-tools strip:binutils
    folder=$FENCE_TEST_TOOLS/packaging
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$PACKAGING_TOOLS" ] || return 0
    /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || from_debian no-such-program:python3-venv
    echo "Installing: $PACKAGING_TOOLS"
    /usr/bin/python3 -m venv --clear "$folder"
    # shellcheck disable=SC2086 # A list of requirements.
    "$folder/bin/pip" install --quiet $PACKAGING_TOOLS
    echo "$PACKAGING_TOOLS" >"$folder/installed"
}
