//! Runs `git` under a time limit.
//!
//! Names go to git and come back as text in which a byte that is not UTF-8 is spelt `\xNN`, as in
//! a [`Resource`].

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::Resource;
use crate::limits::GIT_LOCK_TRIES;
use crate::time::{millis, spoken};

const LOCK_PAUSE: Duration = Duration::from_millis(100);

/// What git said, as text.
pub fn spelt(bytes: &[u8]) -> String {
    let spell = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid(), Resource::from_ref(chunk.invalid()))
    };
    bytes.utf8_chunks().map(spell).collect()
}

/// The bytes that [`spelt`] text stands for.
pub fn unspelt(text: &str) -> OsString {
    OsString::from_vec(Resource::from_ref(text.as_bytes()).to_ref())
}

/// Runs git to its end, or until it has said nothing for `silence`.
pub fn start(command: &mut Command, silence: Duration) -> io::Result<Output> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.spawn().map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    let (sender, pieces) = mpsc::channel::<(usize, Vec<u8>)>();
    relay(child.stdout.take(), 0, sender.clone());
    relay(child.stderr.take(), 1, sender);
    let mut streams: [Vec<u8>; 2] = Default::default();
    loop {
        match pieces.recv_timeout(silence) {
            Ok((stream, piece)) => streams[stream].extend(piece),
            Err(RecvTimeoutError::Disconnected) => break,
            // Something that git has left running, such as ssh, can keep a stream open.
            Err(RecvTimeoutError::Timeout) if child.try_wait()?.is_some() => break,
            Err(RecvTimeoutError::Timeout) => {
                // This lets git remove its lock files.
                kill_process(Pid::from_child(&child), Signal::TERM)?;
                let problem =
                    format!("git said nothing for {}, and was stopped", spoken(millis(silence)));
                return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
            }
        }
    }
    let [stdout, stderr] = streams;
    Ok(Output { status: child.wait()?, stdout, stderr })
}

fn relay(pipe: Option<impl Read + Send + 'static>, stream: usize, to: Sender<(usize, Vec<u8>)>) {
    let Some(mut pipe) = pipe else { return };
    std::thread::spawn(move || {
        let mut buffer = [0_u8; 16 * 1024];
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && to.send((stream, buffer[..length].to_vec())).is_ok()
        {}
    });
}

/// What git printed, or else its complaint.
pub fn checked(output: Output) -> io::Result<String> {
    if output.status.success() {
        return Ok(spelt(&output.stdout).trim_end_matches('\n').to_owned());
    }
    let complaint = Vec::from_iter(without_progress(&spelt(&output.stderr))).join("\n");
    let silent = format!("git failed with {}", output.status);
    Err(io::Error::other(if complaint.is_empty() { silent } else { complaint }))
}

/// What a command prints. It is tried again while another git has a file locked, as one in another
/// work tree may.
pub fn despite_locks(command: &mut Command, silence: Duration) -> io::Result<String> {
    let signs = ["cannot lock", "could not lock", "Unable to create", "unable to update local ref"];
    for _ in 1..GIT_LOCK_TRIES {
        match checked(start(command, silence)?) {
            Err(error) if signs.iter().any(|sign| error.to_string().contains(sign)) => {
                std::thread::sleep(LOCK_PAUSE)
            }
            answer => return answer,
        }
    }
    checked(start(command, silence)?)
}

/// Progress is asked for only as a sign of life.
pub fn without_progress(text: &str) -> impl Iterator<Item = &str> {
    let counts = ["Enumerating objects: ", "Delta compression using ", "Total ", "From "];
    text.lines().filter(move |line| {
        let bare = line.trim_start_matches("remote: ");
        !line.contains('\r') && !counts.iter().any(|start| bare.starts_with(start))
    })
}
