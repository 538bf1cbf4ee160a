# shellcheck shell=sh
# What the scripts beside it share. It is sourced.

# shellcheck disable=SC2034 # The scripts that source this use them.
{
    project=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
    # The hook is left out of the wheel and of npm's packages. A server's stubs name it by its path,
    # and every push would be refused once a cache had been cleaned.
    CLIENT_PROGRAMS="git-fence fence-issuer"
    SUMMARY="Coding agents that share a repository take turns, and a stale one is refused"
    LICENSE="MIT OR Apache-2.0"
}

say() {
    printf '%s\n' "$1" >&2
}

die() {
    say "${0##*/}: $1"
    exit "${2:-1}"
}

# platform_of PROGRAM: prints what it was built for, in Node's words, or fails. It goes by the
# program's header, since a shell under Rosetta is told of another processor than the compiler's.
platform_of() {
    case $(od -An -v -tx1 -N20 "$1" | tr -d ' \n') in
        7f454c460201*3e00) echo linux-x64 ;;
        7f454c460201*b700) echo linux-arm64 ;;
        cffaedfe07000001*) echo darwin-x64 ;;
        cffaedfe0c000001*) echo darwin-arm64 ;;
        *) return 1 ;;
    esac
}

# A Linux program that needs the system's libraries names their loader just after its header.
is_static() {
    ! head -c 4096 "$1" | LC_ALL=C grep -aq '/ld-'
}

# copy_programs FROM TO
copy_programs() {
    mkdir -p "$2"
    for program in $CLIENT_PROGRAMS; do
        cp "$1/$program" "$2/"
        chmod 755 "$2/$program"
    done
}
