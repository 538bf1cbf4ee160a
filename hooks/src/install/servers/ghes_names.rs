//! What the hook needs to look up the issuer's name in GitHub Enterprise Server's chroot.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use anyhow::Context;

use crate::install::archive::Archive;

/// Under systemd-resolved, `/etc/resolv.conf` names only a local relay, and this the real servers.
const BEHIND_THE_RELAY: &str = "/run/systemd/resolve/resolv.conf";

/// Adds `hosts` and `resolv.conf`: the admin's own from `folder`, or else this machine's.
pub fn add_to(archive: &mut Archive, folder: &Path) -> anyhow::Result<()> {
    let read = |path: &str| fs::read_to_string(path);
    let hosts = read("/etc/hosts").unwrap_or_default();
    let servers = read(BEHIND_THE_RELAY).or_else(|_| read("/etc/resolv.conf")).unwrap_or_default();
    let defaults = [
        ("hosts", format!("127.0.0.1 localhost\n{}", without_loopback(&hosts))),
        ("resolv.conf", without_loopback(&servers)),
    ];
    for (name, default) in defaults {
        let (own, inside) = (folder.join(name), Path::new("/etc").join(name));
        if own.exists() {
            archive.copy(&own, &inside, 0o644).context("it is meant for the chroot")?;
        } else {
            archive.add(&inside, default.into_bytes(), 0o644);
        }
    }
    archive.add(Path::new("/etc/nsswitch.conf"), b"hosts: files dns\n".to_vec(), 0o644);
    Ok(())
}

/// A loopback address means this machine here, and would mean another one in the chroot.
fn without_loopback(text: &str) -> String {
    let is_loopback = |word: &str| word.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    text.split_inclusive('\n').filter(|line| !line.split_whitespace().any(is_loopback)).collect()
}
