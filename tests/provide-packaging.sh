# shellcheck shell=sh
# Installs what tests/e2e/packages/ makes and installs the packages with. It is sourced after
# tests/provide.sh.

provide_packaging() {
    from_debian npm:npm /usr/bin/python3:python3 bsdtar:libarchive-tools strip:binutils
    from_pypi_into packaging uv==0.13.8 wheel==0.45.1
}
