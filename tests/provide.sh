# shellcheck shell=sh
# Installs what the tests and benchmarks need. It is sourced from the project's top folder.
# Debian's packages come from apt-get, and the rest goes to $FENCE_TEST_TOOLS.

FENCE_TEST_TOOLS=${FENCE_TEST_TOOLS:-$HOME/.cache/git-fence-tests}
export FENCE_TEST_TOOLS

stop() {
    echo "$1" >&2
    exit 1
}

# from_debian PROGRAM:PACKAGE...
from_debian() {
    missing=
    for pair in "$@"; do
        command -v "${pair%%:*}" >/dev/null || [ -e "${pair%%:*}" ] || missing="$missing ${pair#*:}"
    done
    [ -n "$missing" ] || return 0
    command -v apt-get >/dev/null || stop "Install your system's equivalent of these Debian packages:$missing"
    as_root="env"
    [ "$(id -u)" = 0 ] || as_root="sudo env"
    echo "Installing:$missing"
    $as_root apt-get update -qq
    # shellcheck disable=SC2086 # A list of names.
    $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

# from_conda_forge PROGRAM "SPECIFICATION..." [FOLDER]
from_conda_forge() {
    environment=${3:-$FENCE_TEST_TOOLS}/$1
    [ ! -x "$environment/bin/$1" ] || return 0
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        stop "The tests need $2 from conda-forge. Install micromamba, or put it at $environment/bin/$1."
    echo "Installing: $2"
    # shellcheck disable=SC2086 # A list of specifications.
    "$conda" create --yes --prefix "$environment" --channel conda-forge $2 >/dev/null ||
        stop "Could not install $2 from conda-forge."
}

# from_npm_into FOLDER PACKAGE@VERSION...
from_npm_into() {
    packages=$FENCE_TEST_TOOLS/$1 && shift
    [ "$(cat "$packages/installed" 2>/dev/null)" != "$*" ] || return 0
    echo "Installing: $*"
    mkdir -p "$packages"
    npm install --silent --ignore-scripts --prefix "$packages" "$@"
    echo "$*" >"$packages/installed"
}

# from_npm PACKAGE@VERSION...
from_npm() {
    from_npm_into node "$@"
}

# from_pypi_into FOLDER REQUIREMENT...
from_pypi_into() {
    environment=$FENCE_TEST_TOOLS/$1 && shift
    # The system's own, since a harness runs as a user that cannot reach one in a home folder.
    python=/usr/bin/python3
    [ "$(cat "$environment/installed" 2>/dev/null)" != "$python $*" ] || return 0
    "$python" -c 'import ensurepip' 2>/dev/null || from_debian no-such-program:python3-venv
    echo "Installing: $*"
    "$python" -m venv --clear "$environment"
    "$environment/bin/pip" install --quiet "$@"
    echo "$python $*" >"$environment/installed"
}
