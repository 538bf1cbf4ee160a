//! Runs a command under a grant. The renewer is this very process, so killing it leaves none behind.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use fence_common::Code;
use fence_common::limits::{RUN_RENEWS_WITHIN, RUN_STOP_GRACE};
use fence_common::text::first_line;
use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::carry;
use super::report::note;
use crate::session::{Session, code_of, lent, locks};

const GROUP_POLL: Duration = Duration::from_millis(20);

/// The command's exit code, as a shell would give it.
pub fn run(session: &Session, command: &mut Command, renew_for: Duration) -> anyhow::Result<u8> {
    let held = session.grant()?;
    let _running = locks::mark_running(&session.store)?;
    if let Err(error) = carry::arrange(session, &held, command) {
        note(&format!("the command's own pushes will not carry the grant: {}", first_line(&error)));
    }
    let mut signals =
        signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    command.env("FENCE_HOLDER", session.holder.as_str());
    command.env(lent::TOKEN_VARIABLE, held.token.to_string());
    // A group of its own, so that all that it starts can be stopped without stopping our caller.
    let group = match command.process_group(0).spawn() {
        Ok(child) => Pid::from_raw(child.id().cast_signed()),
        Err(error) => {
            note(&format!("cannot run {}: {error}", command.get_program().display()));
            return Ok(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    // Unless this signal is blocked, taking the terminal back from the background stops us.
    SigSet::from(Signal::SIGTTOU).thread_block()?;
    // When input is not the terminal, the command gets the terminal only once it asks for it,
    // because it may belong to a harness that shares our group.
    if std::io::stdin().is_terminal() {
        hand_terminal(getpgrp(), group);
    }
    std::thread::spawn(move || {
        signals
            .forever()
            .filter_map(|number| Signal::try_from(number).ok())
            .for_each(|signal| _ = killpg(group, signal).and(killpg(group, Signal::SIGCONT)));
    });
    let (sender, exited) = mpsc::channel::<u8>();
    let is_stopped = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_stopped);
    std::thread::spawn(move || sender.send(wait(group, &flag)));

    let outcome = renew_until_exit(session, &exited, &is_stopped, held.ttl_ms, renew_for);
    if outcome.is_err() {
        stop(group);
    }
    hand_terminal(group, getpgrp());
    outcome
}

fn renew_until_exit(
    session: &Session,
    exited: &mpsc::Receiver<u8>,
    is_stopped: &AtomicBool,
    ttl_ms: u64,
    renew_for: Duration,
) -> anyhow::Result<u8> {
    let (started, pause) =
        (Instant::now(), Duration::from_millis(ttl_ms / 3).min(RUN_RENEWS_WITHIN));
    let (mut is_overdue, mut has_failed) = (false, false);
    loop {
        match exited.recv_timeout(pause) {
            Err(RecvTimeoutError::Timeout) => {}
            code => return Ok(code?),
        }
        if !is_overdue && started.elapsed() >= renew_for {
            is_overdue = true;
            note("the command has run past --max, so its lease is no longer renewed");
        }
        // Read again each time: the command may have widened or released the grant.
        let attempt = session.unfenced().and_then(|held| match held {
            Some(held) if is_overdue || is_stopped.load(Ordering::Relaxed) => {
                session.check(&held, &[]).map(drop)
            }
            Some(held) => session.renew(&held, None).map(drop),
            None => Ok(()),
        });
        match attempt {
            Err(error) if code_of(&error) == Some(Code::Fenced) => return Err(error),
            Err(error) if !std::mem::replace(&mut has_failed, true) => {
                note(&format!("cannot renew, and the command runs on: {}", first_line(&error)));
            }
            attempt => has_failed = attempt.is_err(),
        }
    }
}

fn wait(group: Pid, is_stopped: &AtomicBool) -> u8 {
    loop {
        match waitpid(group, Some(WaitPidFlag::WUNTRACED | WaitPidFlag::WCONTINUED)) {
            Ok(WaitStatus::Exited(_, code)) => return code as u8,
            Ok(WaitStatus::Signaled(_, signal, _)) => return 128 + signal as u8,
            // Ctrl-Z. The shell waits for us, so we stop too, and go on when it says so.
            Ok(WaitStatus::Stopped(_, Signal::SIGTSTP)) if hand_terminal(group, getpgrp()) => {
                let _ = raise(Signal::SIGTSTP);
                if !hand_terminal(getpgrp(), group) {
                    let _ = killpg(group, Signal::SIGCONT);
                }
            }
            Ok(WaitStatus::Stopped(_, Signal::SIGTTIN | Signal::SIGTTOU))
                if hand_terminal(getpgrp(), group) => {}
            Ok(status) => {
                is_stopped.store(matches!(status, WaitStatus::Stopped(..)), Ordering::Relaxed)
            }
            Err(nix::errno::Errno::EINTR) => {}
            Err(_) => return 1,
        }
    }
}

/// Makes `to` the terminal's foreground group, if `from` is that now.
fn hand_terminal(from: Pid, to: Pid) -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    let is_handed =
        terminal.is_ok_and(|tty| tcgetpgrp(&tty) == Ok(from) && tcsetpgrp(&tty, to).is_ok());
    if is_handed {
        // It may have touched the terminal, and been stopped, a moment before it had it.
        let _ = killpg(to, Signal::SIGCONT);
    }
    is_handed
}

fn stop(group: Pid) {
    let deadline = Instant::now() + RUN_STOP_GRACE;
    let _ = killpg(group, Signal::SIGTERM);
    let _ = killpg(group, Signal::SIGCONT);
    while killpg(group, None).is_ok() && Instant::now() < deadline {
        std::thread::sleep(GROUP_POLL);
    }
    let _ = killpg(group, Signal::SIGKILL);
}
