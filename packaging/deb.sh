#!/bin/sh
# usage: deb.sh PROGRAMS_FOLDER OUT.deb
# Makes the Debian package for `install.sh --package`, from programs that are already built.
set -eu
umask 022

built=$1 output=$2
project=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

# save PATH [MODE]: writes standard input to that path in the package.
save() {
    install -D -m "${2:-644}" /dev/stdin "$root/$1"
}

# A man page that holds the program's own help, and that of each of its commands.
page_from_help() {
    printf '.TH %s 1\n.SH NAME\n%s \\- %s\n' "$1" "$1" "$("$built/$1" -h | head -n 1)"
    commands=$("$built/$1" -h | sed -n '/^Commands:/,/^$/s/^  \([a-z-]\{1,\}\) .*/\1/p' | grep -vx help)
    for command in '' $commands; do
        printf '.SH "%s"\n.nf\n' "$1${command:+ $command}"
        # Roff would take a backslash, or a dot at the start of a line, as an instruction.
        "$built/$1" ${command:+"$command"} --help | sed 's/\\/\\e/g; s/^/\\\&/'
        printf '.fi\n'
    done
}

for program in fence-hook fence-issuer git-fence; do
    save "usr/bin/$program" 755 <"$built/$program"
done
sed 's|/usr/local/bin/|/usr/bin/|; s|^# Copy this to .*, then:|# To start it:|' \
    "$project/systemd/fence-issuer.service" | save usr/lib/systemd/system/fence-issuer.service

"$built/git-fence" man | save usr/share/man/man1/git-fence.1
page_from_help fence-hook | save usr/share/man/man1/fence-hook.1
page_from_help fence-issuer | save usr/share/man/man1/fence-issuer.1
gzip -9n "$root"/usr/share/man/man1/*

"$built/git-fence" completions bash | save usr/share/bash-completion/completions/git-fence
"$built/git-fence" completions fish | save usr/share/fish/vendor_completions.d/git-fence.fish
"$built/git-fence" completions zsh | save usr/share/zsh/vendor-completions/_git-fence

cat "$project/LICENSE-MIT" "$project/LICENSE-APACHE" | save usr/share/doc/git-fence/copyright
for page in "$project/README.md" "$project"/docs/*.*; do
    save "usr/share/doc/git-fence/${page#"$project"/}" <"$page"
done

save DEBIAN/control <<TEXT
Package: git-fence
Version: $("$built/fence-hook" --version | cut -d ' ' -f 2)
Architecture: $(dpkg --print-architecture)
Maintainer: The git-fence developers
Installed-Size: $(du -sk "$root" | cut -f 1)
Suggests: git
Section: vcs
Priority: optional
Description: fencing tokens for git pushes
 A server-side hook that refuses pushes from stale writers, the issuer of the
 tokens that it checks, and the "git fence" command for those who hold them.
TEXT
for script in postinst prerm postrm; do
    save "DEBIAN/$script" 755 <"$project/packaging/$script"
done
dpkg-deb --root-owner-group -Zgzip --build "$root" "$output" >/dev/null
