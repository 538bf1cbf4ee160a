#!/bin/sh
# Wraps rustc, so that a debug build gives static programs and compiles no dependency again. These are the
# flags of install.sh and of packaging/build.rs, for the programs alone.
[ -z "${CARGO_BIN_NAME:-}" ] || exec "$@" -C target-feature=+crt-static -C relocation-model=static -C strip=symbols \
    -C "link-arg=$CARGO_MANIFEST_DIR/../packaging/lookups.c" \
    -C link-arg=-Wl,--wrap=getaddrinfo,--wrap=getpwuid_r -C link-arg=-l:libc.a
exec "$@"
