//! Which `git receive-pack` a hook belongs to, read from `/proc`.

use std::fs;

use fence_common::process::Stat;

/// How far above pre-receive its receive-pack may be. A forge's dispatcher adds one or two.
const ANCESTORS: usize = 8;

/// Names one process for all time: a process id alone is reused, and means nothing in another
/// container or after a reboot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessKey(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Running,
    Gone,
    /// It is from another container, host or boot.
    Unknown,
}

fn is_receive_pack(pid: u32) -> bool {
    let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let mut words = command.split(|byte| *byte == 0);
    match words.next().and_then(|program| program.rsplit(|byte| *byte == b'/').next()) {
        Some(b"git-receive-pack") => return true,
        Some(b"git") => {}
        _ => return false,
    }
    while let Some(word) = words.next() {
        match word {
            b"-c" | b"-C" | b"--git-dir" | b"--namespace" | b"--config-env" => drop(words.next()),
            [b'-', ..] => {}
            subcommand => return subcommand == b"receive-pack",
        }
    }
    false
}

/// This boot and this set of process ids.
fn realm() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let digits = namespace.to_string_lossy().replace(|c: char| !c.is_ascii_digit(), "");
    format!("{}{digits}", boot.get(..8).unwrap_or_default())
}

impl ProcessKey {
    fn of(pid: u32) -> Option<Self> {
        Some(Self(format!("{}-{pid}-{}", realm(), Stat::of(pid)?.started)))
    }

    /// Only the direct parent counts: the `git gc` that receive-pack starts is not the push.
    pub fn parent_receive_pack() -> Option<Self> {
        let parent = std::os::unix::process::parent_id();
        is_receive_pack(parent).then(|| Self::of(parent))?
    }

    pub fn nearest_receive_pack() -> Option<Self> {
        let parent = std::os::unix::process::parent_id();
        let ancestors = std::iter::successors(Some(parent), |pid| Some(Stat::of(*pid)?.parent));
        ancestors.take(ANCESTORS).find(|pid| is_receive_pack(*pid)).and_then(Self::of)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the process whose key is spelt `key` still runs.
    pub fn liveness(&self, key: &str) -> Liveness {
        let [realm, pid, started] = key.split('-').collect::<Vec<&str>>()[..] else {
            return Liveness::Unknown;
        };
        if self.0.split('-').next() != Some(realm) {
            return Liveness::Unknown;
        }
        let Some(pid) = pid.parse::<u32>().ok() else { return Liveness::Unknown };
        match Stat::of(pid) {
            Some(stat) if stat.started.to_string() == started && !stat.is_zombie => {
                Liveness::Running
            }
            Some(_) => Liveness::Gone,
            // With `hidepid`, another account's process is missing from /proc but still there.
            None => match rustix::process::Pid::from_raw(pid.cast_signed())
                .map(rustix::process::test_kill_process)
            {
                Some(Err(rustix::io::Errno::PERM)) => Liveness::Unknown,
                _ => Liveness::Gone,
            },
        }
    }

    pub fn own() -> Option<Self> {
        Self::of(std::process::id())
    }
}
