# shellcheck shell=sh
# Unpacks a small Debian 13 system, in which the tests run the packaged programs on a glibc other
# than the one they were built with. It is sourced after tests/provide.sh.

# Prints apt's line for Debian 13, on $FENCE_DEBIAN_MIRROR or else the mirror that this system uses.
debian_13_source() {
    # shellcheck disable=SC2016 # Apt fills this in.
    system_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1; }
    mirror=${FENCE_DEBIAN_MIRROR:-$(system_mirror)}
    if [ -z "$mirror" ]; then
        stop "Apt knows no Debian mirror. Run apt-get update, or name one in FENCE_DEBIAN_MIRROR."
    fi
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main"
}

provide_debian_13() (
    set -e
    archive=$FENCE_TEST_TOOLS/debian-13/root.tar
    [ ! -e "$archive" ] || exit 0
    from_debian mmdebstrap:mmdebstrap newuidmap:uidmap \
        /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
    source_line=$(debian_13_source)
    echo "Installing: a Debian 13 root"
    mkdir -p "${archive%/*}"
    mmdebstrap --quiet --variant=essential --format=tar \
        --include=git,libnss-myhostname,libnss-systemd,systemd,man-db,dnsmasq-base,iproute2 \
        trixie - "$source_line" >"$archive.part"
    mv "$archive.part" "$archive"
)
