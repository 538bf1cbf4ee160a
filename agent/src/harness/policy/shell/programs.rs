//! What is known of programs by their names, and how to find the command that one of them runs.

use std::time::Duration;

use super::effects::Reach;
use super::syntax::program;

pub const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "pwsh"];
pub const READERS: &[&str] = &["cat", "sed", "head", "tail", "nl", "less", "bat", "grep", "rg"];
pub const REMOVERS: &[&str] = &["rm", "rmdir", "unlink"];
/// These change a file and lose none of its content.
pub const KEEPERS: &[&str] = &["touch", "chmod", "mkdir"];
pub const OVERWRITERS: &[&str] = &["tee", "truncate"];
/// These write their last argument.
pub const COPIERS: &[&str] = &["cp", "mv", "ln", "install", "rsync"];
/// These neither change a file nor run anything.
pub const HARMLESS: &[&str] = &[
    ":", "date", "diff", "echo", "exit", "export", "false", "jq", "ls", "man", "printf", "pwd",
    "sleep", "stat", "test", "true", "type", "wc", "which",
];
/// Their arguments are text, even where that reads like a command.
pub const TEXT_TAKERS: &[&str] = &[
    "echo", "printf", "man", "grep", "rg", "gh", "glab", "tea", "curl", "logger", "tldr", "claude",
    "codex", "gemini", "opencode", "copilot",
];
/// These run the command that follows their own options, here, and do nothing else.
pub const WRAPPERS: &[&str] = &[
    "env", "command", "exec", "sudo", "doas", "nohup", "time", "timeout", "nice", "xargs",
    "stdbuf", "setsid", "flock",
];
/// These hand an argument to a shell.
const SCRIPT_RUNNERS: &[&str] = &[
    "ssh",
    "su",
    "runuser",
    "sg",
    "watch",
    "script",
    "parallel",
    "tmux",
    "screen",
    "hyperfine",
    "concurrently",
    "watchexec",
];
/// These hand a shell what follows `-c`.
const RUNNERS_BY_OPTION: &[&str] = &["flock", "npx", "npm", "pnpm", "mise"];
/// In any program, what follows one of these is a command.
const BEFORE_A_SCRIPT: &[&str] =
    &["exec", "run", "foreach", "--exec", "--run", "--command", "--call", "--split-string"];
/// The files that their commands name are on another machine, or in a container.
pub const ELSEWHERE: &[&str] = &["ssh", "docker", "podman", "kubectl"];
const INTERPRETERS: &[&str] =
    &["python", "node", "bun", "deno", "ruby", "perl", "php", "awk", "gawk"];
/// Code with none of these starts no program.
const STARTS_A_PROGRAM: &[&str] = &["system", "exec", "spawn", "subprocess", "popen"];

/// What a program has been asked to run.
pub enum Inner<'a> {
    Command(&'a [String]),
    Script(&'a str),
}

/// Every program has options of its own, so this looks for the first word that names a program we
/// know. Text in one argument is a script only where the program is known to take it as one.
pub fn inner<'a>(name: &str, arguments: &'a [String]) -> Vec<Inner<'a>> {
    let is_wrapper = WRAPPERS.contains(&name);
    let is_known = |word: &str| {
        let name = program(word);
        let is_in = |lists: &[&[&str]]| lists.iter().any(|names| names.contains(&name));
        matches!(name, "git" | "git-fence" | "git-push" | "git-send-pack")
            || is_interpreter(name)
            || is_in(&[SHELLS, TEXT_TAKERS, SCRIPT_RUNNERS, RUNNERS_BY_OPTION, ELSEWHERE])
            // To other programs, `rm` and `install` are likely to be their own subcommands.
            || is_wrapper && is_in(&[READERS, REMOVERS, KEEPERS, OVERWRITERS, COPIERS])
    };
    let is_before_a_script = |word: &str| {
        SCRIPT_RUNNERS.contains(&name)
            || BEFORE_A_SCRIPT.contains(&word)
            || (word == "-c" && RUNNERS_BY_OPTION.contains(&name))
            || (word == "-S" && name == "env")
    };
    let mut found: Vec<Inner<'a>> = Vec::new();
    let mut previous = "";
    for (index, word) in arguments.iter().enumerate() {
        if word.contains(char::is_whitespace) {
            let attached = word.split_once('=').filter(|(option, _)| option.starts_with("--"));
            let (option, script) = attached.unwrap_or((previous, word));
            if is_before_a_script(option) {
                found.push(Inner::Script(script));
            }
        } else if is_known(word) && !is_only_a_name(previous, &arguments[index..]) {
            found.push(Inner::Command(&arguments[index..]));
            break;
        }
        previous = word;
    }
    found
}

/// A user, a host, a container or a package may be named like a program, as in `sudo -u git git`.
fn is_only_a_name(previous: &str, words: &[String]) -> bool {
    let is_followed_by_a_command = words.get(1).is_some_and(|next| {
        let first = next.split(' ').next().unwrap_or_default();
        first == "git" || SHELLS.contains(&first)
    });
    matches!(previous, "-u" | "--user" | "-p" | "--with")
        && words.get(1).is_some_and(|next| next != "push")
        || (words[0] == "git" || is_interpreter(&words[0])) && is_followed_by_a_command
}

pub fn is_interpreter(name: &str) -> bool {
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// For each call in `code` that starts a program, the strings in its arguments.
pub fn started_by(code: &str) -> Vec<Vec<String>> {
    let lower = code.to_ascii_lowercase();
    let starts = STARTS_A_PROGRAM.iter().flat_map(|word| lower.match_indices(word));
    let strings_after = |(start, _): (usize, &str)| {
        let mut rest = code[start..].split([')', '\n']).next().unwrap_or_default();
        let mut strings: Vec<String> = Vec::new();
        while let Some(open) = rest.find(['\'', '"', '`'])
            && let Some((string, after)) = rest[open + 1..].split_once(&rest[open..=open])
        {
            strings.push(string.to_owned());
            rest = after;
        }
        strings
    };
    starts.take(fence_common::limits::FILES_PER_EVENT).map(strings_after).collect()
}

/// The operands of one of the [`COPIERS`], with the target last even where `-t` names it.
pub fn target_last(name: &str, arguments: &[String]) -> Vec<String> {
    let (mut operands, mut target) = (Vec::<String>::new(), None::<String>);
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        // To rsync, `-t` means to keep the files' times.
        let is_short = name != "rsync" && is_cluster_with(word, 't') && word.ends_with('t');
        if is_short || word == "--target-directory" {
            target = words.next().cloned();
        } else if let Some(folder) = word.strip_prefix("--target-directory=") {
            target = Some(folder.to_owned());
        } else if !word.starts_with('-') {
            operands.push(word.clone());
        }
    }
    operands.extend(target);
    operands
}

/// The limit among the arguments of `timeout`.
pub fn time_limit(arguments: &[String]) -> Option<Duration> {
    let mut words = arguments.iter().map(String::as_str);
    loop {
        match words.next()? {
            "-k" | "--kill-after" | "-s" | "--signal" => _ = words.next(),
            option if option.starts_with('-') => {}
            limit => {
                return match limit.parse::<f64>() {
                    Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
                    Err(_) => humantime::parse_duration(limit).ok(),
                };
            }
        }
    }
}

pub fn is_cluster_with(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

/// Whether sed or perl has `-i`. In a cluster, what follows a letter that takes a value is that value.
pub fn edits_in_place(name: &str, arguments: &[String]) -> bool {
    let takes_a_value = if name == "perl" { "CDEFIMVdemx" } else { "efl" };
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        match word.strip_prefix('-') {
            Some(long) if long.starts_with("-in-place") => return true,
            Some(long) if long.starts_with('-') => {}
            Some(cluster) => {
                match cluster.find(|letter| letter == 'i' || takes_a_value.contains(letter)) {
                    Some(at) if cluster[at..].starts_with('i') => return true,
                    Some(at) if matches!(&cluster[at..], "e" | "E" | "f" | "I") => _ = words.next(),
                    _ => {}
                }
            }
            // The rest is for perl's script.
            None if name == "perl" => break,
            None => {}
        }
    }
    false
}

/// How far the shell's variables reach into what a program runs.
pub fn reach_of(name: &str, arguments: &[String]) -> Reach {
    let mut options = arguments.iter().take_while(|word| word.starts_with('-'));
    match name {
        _ if ELSEWHERE.contains(&name) => Reach::Elsewhere,
        "sudo" | "doas" | "su" | "runuser" | "tmux" | "screen" => Reach::Scrubbed,
        "env"
            if options.any(|word| {
                ["-", "--ignore-environment"].contains(&word.as_str()) || is_cluster_with(word, 'i')
            }) =>
        {
            Reach::Scrubbed
        }
        _ => Reach::Plain,
    }
}
