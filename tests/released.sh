# shellcheck shell=sh
# Builds the programs of a release, for the upgrade test. It is sourced from the project's
# top folder, after tests/provide.sh.

# usage: build_released COMMIT
# Leaves the three programs in $FENCE_TEST_TOOLS/released-COMMIT, unless they are there already.
build_released() {
    released_commit=$1
    released=$FENCE_TEST_TOOLS/released-$released_commit
    [ ! -d "$released" ] || return 0
    git cat-file -e "$released_commit^{commit}" 2>/dev/null ||
        stop "The upgrade test builds commit $released_commit, which this copy lacks. In a shallow clone, run: git fetch --unshallow"
    echo "Building the released programs, from $released_commit. This takes minutes, and is done once."
    mkdir -p "$FENCE_TEST_TOOLS"
    scratch=$(mktemp -d "$released.XXXXXX")
    git archive --output "$scratch/source.tar" "$released_commit"
    tar -xf "$scratch/source.tar" -C "$scratch"
    # With a shared target folder, cargo could take today's programs for these.
    if ! (cd "$scratch" && cargo build --quiet --locked --workspace --bins --target-dir built); then
        rm -rf "$scratch"
        stop "Commit $released_commit did not build."
    fi
    mkdir "$scratch/programs"
    for program in fence-hook fence-issuer git-fence; do
        mv "$scratch/built/debug/$program" "$scratch/programs"
    done
    mv -T "$scratch/programs" "$released"
    rm -rf "$scratch"
}
