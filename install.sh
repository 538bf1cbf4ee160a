#!/bin/sh
# Builds git-fence, copies its programs into place, and hands over to `fence-hook install`.
# Beside a bin/ folder, as in the tarball from --package, it builds nothing.
set -eu

# The hook needs Linux. A Mac gets the other two, and a static program is not possible there.
if [ "$(uname -s 2>/dev/null)" = Darwin ]; then
    is_macos=true PROGRAMS="fence-issuer git-fence" link_flags=
else
    is_macos=false PROGRAMS="fence-hook fence-issuer git-fence"
    link_flags="-C target-feature=+crt-static -C relocation-model=static"
fi
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)

usage() {
    cat <<'TEXT'
usage: install.sh [--prefix DIR] [TARGET] [OPTIONS]

Programs go to DIR/bin (default: /usr/local for root, else ~/.local). With no target, that is all.
On macOS there is no hook, so its only target is --package.

TARGET
  --bare REPO                 fence one repository
  --gitlab [GITALY_CONFIG]    fence every project; with --project-tar OUT.tar, single projects
  --gitea APP_INI             fence every repository, present and future
  --forgejo APP_INI
  --gitolite                  run as the hosting user
  --ghes OUT_DIR              write the files to upload to GitHub Enterprise Server
  --demo                      replay a lost update, then fence it, in a temporary folder
  --package OUT.tar.gz        make a tarball that installs without a compiler, and beside it
                              OUT.deb, a wheel and npm packages

OPTIONS
  --issuer URL                check each token and its proof with this issuer
  --issuer-key-file FILE      the hook's key for it
  --issuer-ca-file FILE       a private CA for it
  --scope NAME                a bare repository's scope (default: its folder name)
  --guard-ref GLOB            demand a token for these refs from the start
  --guard-path PATH           demand a token for changes to this path, on every branch
  --guard-numbers PATH        keep two migrations with one number out of this folder
  --guard-serial PATH         demand a token for this path, and that changes to it form one line
  --idle-after AGE            when a branch stops counting as open for those two (default: 14d)
  --repo-rules                also apply each repository's own .git-fence.toml
  --trunk GLOB                treat these branches like the default branch
  --guard-history             refuse to drop other people's commits
  --marks file|none           none: for servers with no lasting or shared disk
  --agent-user GLOB           accounts that are never exempt
  --agent-merges              let those accounts merge through the forge
  --exempt-user GLOB          accounts that the fence lets through
  --warn, --enforce           only log what would be refused; end that
  --state DIR                 where a forge's settings and marks go
  --url URL                   prove the fence through the server, by a push to this repository
  --dry-run                   say what would change
  --uninstall                 take the hook out and keep the marks; with no target, the programs
  --json                      report in JSON

Running it again is safe, and keeps the settings. FENCE_BIN_DIR names programs already built.
TEXT
}

die() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

say() {
    printf '%s\n' "$1" >&2
}

# Sets `built` to the folder that holds the programs. On Linux they are static, so that they run on
# any of this architecture, and not relocatable, since relocating doubles the pages that a hook touches.
find_programs() {
    built=${FENCE_BIN_DIR:-$here/bin} first=${PROGRAMS%% *}
    if $is_macos && [ -z "${FENCE_BIN_DIR:-}" ] && [ ! -f "$here/Cargo.toml" ]; then
        die "this tarball's programs are for Linux; on macOS, run install.sh from the source"
    fi
    if [ -n "${FENCE_BIN_DIR:-}" ] || [ -x "$built/$first" ]; then
        [ -x "$built/$first" ] || die "$built holds no $first that can be run"
        built=$(CDPATH='' cd -- "$built" && pwd)
        return
    fi
    [ -f "$here/Cargo.toml" ] ||
        die "$built/$first cannot be run; unpack the tarball on a volume that is not mounted noexec"
    command -v cargo >/dev/null ||
        die "cargo is not on PATH. Install Rust, or run ./install.sh --package on a machine that has it"
    triple=$(rustc -vV | sed -n 's/^host: //p')
    target_dir=${CARGO_TARGET_DIR:-$here/target}
    case $target_dir in /*) ;; *) target_dir=$PWD/$target_dir ;; esac
    built=$target_dir/$triple/release
    [ -x "$built/$first" ] || say "Building. The first time takes a few minutes."
    (
        cd "$here"
        set --
        for program in $PROGRAMS; do set -- "$@" --package "$program"; done
        RUSTFLAGS="${RUSTFLAGS:-} $link_flags" \
            cargo build --quiet --release --locked --target "$triple" --target-dir "$target_dir" "$@"
    ) || die "the build failed"
}

# Each is renamed into place, so a push that starts the hook meanwhile gets the old or the new.
copy_programs() {
    (umask 022 && mkdir -p "$bin") || die "cannot create $bin; run as root, or give --prefix"
    for program in $PROGRAMS; do
        if cmp -s "$built/$program" "$bin/$program" && [ -x "$bin/$program" ]; then continue; fi
        staged=$bin/.$program.$$
        if ! { cp "$built/$program" "$staged" && chmod 755 "$staged" && sync "$staged" &&
            mv -f "$staged" "$bin/$program"; }; then
            rm -f "$staged"
            die "cannot write $bin/$program; run as root, or give --prefix"
        fi
        say "done: install $bin/$program"
    done
    # `git fence --help` opens the man page. An install is sound without either of these.
    (
        umask 022
        mkdir -p "${man_page%/*}" "${completions%/*}" &&
            "$built/git-fence" man >"$man_page" && "$built/git-fence" completions bash >"$completions"
    ) || say "warning: the man page and the completions were not installed"
}

remove_programs() {
    for program in $PROGRAMS; do
        [ -e "$bin/$program" ] || continue
        if $dry_run; then
            say "would remove $bin/$program"
        else
            rm "$bin/$program"
            say "done: remove $bin/$program"
        fi
    done
    $dry_run || rm -f "$man_page" "$completions"
    say "A server that still has the hook refuses every push without them: give it --uninstall first."
}

make_package() {
    stage=$(mktemp -d)
    trap 'rm -rf "$stage"' EXIT
    mkdir "$stage/git-fence" "$stage/git-fence/bin"
    for program in $PROGRAMS; do cp "$built/$program" "$stage/git-fence/bin/"; done
    for item in install.sh README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md LICENSE-MIT LICENSE-APACHE demo docs packaging systemd; do
        cp -R "$here/$item" "$stage/git-fence/"
    done
    chmod -R u+w,go-w,a+rX "$stage/git-fence"
    case $(tar --version) in
        bsdtar*) set -- --uid 0 --gid 0 --no-xattrs ;;
        *) set -- --owner=0 --group=0 ;;
    esac
    # Without the variable, macOS adds a ._NAME beside each file.
    COPYFILE_DISABLE=1 tar -czf "$stage/package.tar.gz" -C "$stage" "$@" git-fence
    cp "$stage/package.tar.gz" "$package" || die "cannot write $package; name a file in a folder that you can write to"
    say "done: write $package. Where it is needed, unpack it and run git-fence/install.sh."

    $is_macos || make_deb
    version=$("$built/git-fence" --version) || die "$built/git-fence does not run on this machine"
    for form in wheel npm; do
        sh "$here/packaging/$form.sh" "$built" "${version#* }" "$(dirname -- "$package")" ||
            die "cannot make the $form package"
    done
}

make_deb() {
    deb=${package%.tar.gz}
    deb=${deb%.tgz}.deb
    if command -v dpkg-deb >/dev/null; then
        sh "$here/packaging/deb.sh" "$built" "$deb" || die "cannot make $deb"
        say "done: write $deb. Install it with dpkg -i, then run fence-hook install with a target."
    else
        say "warning: $deb was not made, because dpkg-deb is not on PATH"
    fi
}

if [ "$(id -u)" = 0 ]; then prefix=/usr/local; else prefix=${HOME:-}/.local; fi
action=programs dry_run=false uninstall=false package=

# Takes this script's own options out of "$@", and leaves the rest for `fence-hook install`.
left=$#
while [ "$left" -gt 0 ]; do
    option=$1
    shift
    left=$((left - 1))
    case $option in
        --prefix | --package)
            if [ "$left" -eq 0 ] || [ -z "$1" ] || [ "${1#--}" != "$1" ]; then die "$option needs a value" 2; fi
            option=$option=$1
            shift
            left=$((left - 1))
            ;;
    esac
    case $option in
        -h | --help) usage && exit ;;
        --prefix=*) prefix=${option#*=} ;;
        --package=*) action=package package=${option#*=} ;;
        --demo) action=demo ;;
        --dry-run) dry_run=true ;;
        --uninstall) uninstall=true ;;
        *) set -- "$@" "$option" ;;
    esac
done
case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
bin=${prefix%/}/bin
man_page=${prefix%/}/share/man/man1/git-fence.1
completions=${prefix%/}/share/bash-completion/completions/git-fence

if [ "$action" != programs ] && { [ $# -gt 0 ] || $dry_run || $uninstall; }; then
    die "--$action takes no other option; see --help" 2
fi
if $is_macos && { [ "$action" = demo ] || [ $# -gt 0 ]; }; then
    die "the hook and the demo need Linux. Give no target to install $PROGRAMS here" 2
fi
if $uninstall && [ $# -eq 0 ]; then
    remove_programs
    exit
fi
# A tarball that was made on a Mac has no hook.
if [ -z "${FENCE_BIN_DIR:-}" ] && [ -e "$here/bin/git-fence" ] && [ ! -e "$here/bin/fence-hook" ]; then
    $is_macos || die "this tarball's programs are for macOS; use one that was made on Linux"
    FENCE_BIN_DIR=$here/bin
fi
find_programs

case $action in
    demo) PATH=$built:$PATH exec sh "$here/demo/run.sh" ;;
    package)
        make_package
        exit
        ;;
esac

if $dry_run; then
    $uninstall || say "would install $PROGRAMS in $bin"
    [ $# -gt 0 ] || exit 0
    set -- "$@" --dry-run
fi
if $uninstall; then set -- "$@" --uninstall; fi
if $dry_run || $uninstall; then
    exec "$built/fence-hook" install --program "$bin/fence-hook" "$@"
fi

# A mistake in the options must not leave a half-made install, or swap a working hook's program.
if [ $# -gt 0 ]; then
    report=$("$built/fence-hook" install --program "$bin/fence-hook" --dry-run "$@") || {
        status=$?
        [ -z "$report" ] || printf '%s\n' "$report"
        exit "$status"
    }
fi
copy_programs
[ $# -eq 0 ] || exec "$built/fence-hook" install --program "$bin/fence-hook" "$@"
