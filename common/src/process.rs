//! What the system says about a process.

/// One process, as `/proc/PID/stat` describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// The name of its program, which the kernel cuts to 15 bytes.
    pub name: String,
    /// The process id of its parent.
    pub parent: u32,
    /// When it started, in clock ticks since boot. Process ids are reused, and this tells their
    /// users apart.
    pub started: u64,
    /// Whether it has exited, and only waits for its parent to notice.
    pub is_zombie: bool,
}

impl Stat {
    /// `None` if there is no such process, or it is hidden from this account.
    pub fn of(pid: u32) -> Option<Self> {
        if cfg!(target_os = "linux") { Self::from_proc(pid) } else { Self::from_ps(pid) }
    }

    /// For macOS, which has no `/proc`. `started` is then only a number that stands for the time.
    fn from_ps(pid: u32) -> Option<Self> {
        let mut ps = std::process::Command::new("/bin/ps");
        ps.args(["-o", "ppid=", "-o", "state=", "-o", "lstart=", "-o", "ucomm=", "-p"]);
        let output = ps.arg(pid.to_string()).env("LC_ALL", "C").env("TZ", "UTC").output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let fields: Vec<&str> = text.split_whitespace().collect();
        // The time is five words, such as `Mon Jan 5 12:00:00 2026`.
        let (time, name) = fields.get(2..)?.split_at_checked(5)?;
        Some(Self {
            name: name.join(" "),
            parent: fields.first()?.parse().ok()?,
            started: crc32fast::hash(time.join(" ").as_bytes()).into(),
            is_zombie: fields.get(1)?.starts_with('Z'),
        })
    }

    fn from_proc(pid: u32) -> Option<Self> {
        let content = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&content);
        // The name is in parentheses, and may itself hold parentheses and spaces.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        Some(Self {
            name: name.to_owned(),
            is_zombie: *fields.first()? == "Z",
            parent: fields.get(1)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn ps_agrees_with_proc() {
        let pid = std::process::id();
        let (by_ps, by_proc) = (Stat::from_ps(pid).unwrap(), Stat::from_proc(pid).unwrap());
        assert_eq!(Stat { started: by_proc.started, ..by_ps }, by_proc);
        assert_eq!(Stat::from_ps(99_999_999), None);
    }
}
