//! What `/proc` says about a process.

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
