//! A fresh Debian 13 system to chroot into, with a newer glibc than Debian 12's.

use std::process::Command;

use crate::sandbox::tool;
use crate::{Run, Sandbox};

pub struct Debian13(Sandbox);

impl Debian13 {
    /// Unpacks it into the sandbox's folder `root`. Its `/work` is the sandbox itself.
    pub fn unpack(sandbox: &Sandbox) -> Self {
        let unpack =
            r#"mkdir -p root/work; tar -xf "$0" -C root --no-same-owner --exclude './dev/*'"#;
        sandbox.shell(unpack).arg(tool("debian-13/root.tar")).run().ok();
        // Only a name server that a test starts is ever asked.
        sandbox.write("root/etc/resolv.conf", "nameserver 127.0.0.1\n");
        Self(sandbox.clone())
    }

    /// A shell in `/work`, as the system's root user.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.0.private_shell(
            r#"mount --bind . root/work; mount --rbind /dev root/dev; mount --rbind /proc root/proc
               export HOME=/work PATH=/usr/local/bin:/usr/bin:/usr/sbin
               exec /usr/sbin/chroot root env --chdir=/work sh -ec "$0""#,
        );
        command.arg(script);
        command
    }
}
