#!/bin/sh
# Runs one test of a real harness where it can see and reach nothing of this machine's user: in
# namespaces of its own with only loopback, as `nobody`, with a new /tmp and an empty environment.
# usage: unshare --net --mount --pid ... tests/isolate.sh STAGE TOOLS PROGRAMS TEST-PROGRAM NAME
set -eu
stage=$1 tools=$2 programs=$3 test_program=$4 name=$5
PATH=$PATH:/usr/sbin:/sbin

ip link set lo up

# These may lie in a home folder that `nobody` cannot enter.
mount -t tmpfs -o mode=1777 tmpfs "$stage"
mkdir -m 755 "$stage/tools" "$stage/programs"
mount --bind "$tools" "$stage/tools"
mount --bind "$programs" "$stage/programs"
touch "$stage/test"
mount --bind "$test_program" "$stage/test"
# It is moved, since Codex's sandbox does not start if /tmp is mounted in two places.
mount --no-mtab --move "$stage" /tmp

# Each harness also reads settings that are meant for the whole machine.
for folder in /etc/claude-code /etc/codex /etc/gemini-cli /etc/opencode /etc/github-copilot; do
    [ ! -d "$folder" ] || mount -t tmpfs tmpfs "$folder"
done

# In a user namespace, our root is the caller's own account, and no other can be had.
if [ "$(awk '{ print $3 }' /proc/self/uid_map)" = 1 ]; then
    set -- unshare --map-user=65534 --map-group=65534
else
    set -- setpriv --reuid=65534 --regid=65534 --clear-groups
fi
cd /tmp
# This shell stays, as the first process of the namespace, to reap what a harness leaves behind.
"$@" env -i PATH=/tmp/tools/for-harnesses/node/bin:/usr/local/bin:/usr/bin:/bin FENCE_ISOLATED=1 \
    FENCE_TEST_TOOLS=/tmp/tools FENCE_BIN_DIR=/tmp/programs \
    /tmp/test --exact --include-ignored --nocapture "$name"
