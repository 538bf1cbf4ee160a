# shellcheck shell=sh
# Builds Gitaly and Praefect from the sources that Debian 13 packages, and fetches what runs beside
# them. It is sourced after tests/provide.sh and tests/provide-debian-13.sh.

# Gitaly's own package leaves the last five out of its dependencies.
GITALY_SOURCES="golang-gitlab-gitlab-org-gitaly-dev
    golang-github-aws-smithy-go-dev
    golang-github-cli-browser-dev
    golang-github-gogo-protobuf-dev
    golang-github-googleapis-enterprise-certificate-proxy-dev
    golang-github-urfave-cli-v2-dev"

# An apt-get that keeps its state in $work, so that the system's never learns of Debian 13.
private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/empty" \
        -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status" \
        -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

unpack_gitaly_sources() {
    mkdir -p "$work/empty" "$work/lists/partial" "$work/cache/archives/partial" "$work/root"
    : >"$work/status"
    debian_13_source >"$work/sources.list"
    private_apt update
    # shellcheck disable=SC2086 # A list of names.
    private_apt install --yes --download-only --no-install-recommends $GITALY_SOURCES gitlab-shell
    for package in "$work"/cache/archives/golang-*.deb "$work"/cache/archives/gitlab-shell_*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x -C "$work/root" --exclude=testdata --exclude='*_test.go'
    done
}

build_gitaly() {
    cd "$work/root/usr/share/gocode/src/gitlab.com/gitlab-org/gitaly/v16" || exit
    # Debian lacks some of what the cloud drivers need, and only Gitaly's backups use them.
    sed -i -E '/gocloud.dev\/blob\/(azure|gcs|s3)blob/d; s/(azure|gcs|s3)blob\.Scheme, //g' \
        internal/backup/sink.go
    # The build is much quicker without optimisation, and no test measures Gitaly.
    GOPATH=$work/root/usr/share/gocode GOCACHE=$work/go-cache GO111MODULE=off CGO_ENABLED=0 \
        "$work/go/bin/go" build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$work/bin/" \
        ./cmd/gitaly ./cmd/gitaly-hooks ./cmd/gitaly-ssh ./cmd/praefect
}

provide_gitaly() (
    set -e
    from_debian /usr/lib/postgresql:postgresql \
        /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
    home=$FENCE_TEST_TOOLS/gitaly
    # This Gitaly wants git 2.42 or later, and its hooks reject a state that git 2.54 added.
    from_conda_forge git git=2.47 "$home"
    from_conda_forge grpcurl grpcurl "$home"
    [ ! -e "$home/bin" ] || exit 0

    echo "Building Gitaly. It takes several minutes, once."
    work=$(mktemp -d "$home/build.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    from_conda_forge go go-nocgo=1.26 "$work"
    unpack_gitaly_sources
    build_gitaly
    cp "$work/root/usr/bin/gitlab-shell" "$work/bin/"
    mv "$work/bin" "$home/bin"
)
