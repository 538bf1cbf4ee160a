//! Throws one fault after another until the run is over.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::World;
use super::servers::Servers;

pub fn wreak(world: &World, servers: &mut Servers) -> BTreeMap<&'static str, usize> {
    let mut random = fastrand::Rng::with_seed(world.run.seed);
    let mut thrown: BTreeMap<&'static str, usize> = BTreeMap::new();
    while !world.is_over() {
        std::thread::sleep(Duration::from_millis(random.u64(50..400)));
        // Even a short run on Redis has a failover.
        let choice = if world.run.redis && thrown.is_empty() { 99 } else { random.u32(..100) };
        let fault = match choice {
            0..70 => stop_a_process(world, &mut random),
            70..85 => servers.relay.drop_a_reply(),
            85..91 => servers.kill_the_issuer(),
            91..96 => servers.fill_the_disk(),
            _ => {
                world.epoch.fetch_add(1, Ordering::SeqCst);
                let fault = servers.fail_redis_over();
                world.epoch.fetch_add(1, Ordering::SeqCst);
                fault
            }
        };
        if let Some(fault) = fault {
            *thrown.entry(fault).or_default() += 1;
        }
    }
    thrown
}

/// `pid`, if `parent` started it, and all that it has started. Each comes with a handle that can
/// never mean another process, however soon this one exits.
fn family(pid: u32, parent: u32, found: &mut Vec<(OwnedFd, &'static str)>) -> Option<()> {
    let handle = pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::empty()).ok()?;
    let read = |file: &str| {
        std::fs::read(format!("/proc/{pid}/{file}"))
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .ok()
    };
    read("status")?.contains(&format!("PPid:\t{parent}\n")).then_some(())?;
    let name = match read("cmdline")? {
        command if command.contains("fence-hook") => "stopped a hook",
        command if command.contains("receive-pack") => "stopped receive-pack",
        _ => "stopped an agent",
    };
    found.push((handle, name));
    for child in read(&format!("task/{pid}/children"))?.split_whitespace() {
        family(child.parse().ok()?, pid, found);
    }
    Some(())
}

/// Hooks live for a millisecond or two, so it looks many times for the kind that it has chosen.
fn stop_a_process(world: &World, random: &mut fastrand::Rng) -> Option<&'static str> {
    let wanted = ["stopped a hook", "stopped receive-pack", "stopped an agent"][random.usize(..3)];
    let stall = Duration::from_millis(random.u64(world.run.lease_ms..3 * world.run.lease_ms));
    let first = random.usize(..world.commands.len());
    let handle = (0..300).find_map(|look| {
        std::thread::sleep(Duration::from_millis(1));
        let mut found: Vec<(OwnedFd, &'static str)> = Vec::new();
        let command = &world.commands[(first + look) % world.commands.len()];
        family(command.load(Ordering::SeqCst) as u32, std::process::id(), &mut found);
        found.into_iter().rfind(|(_, name)| *name == wanted).map(|(handle, _)| handle)
    })?;
    pidfd_send_signal(&handle, Signal::STOP).ok()?;
    std::thread::sleep(stall);
    let _ = pidfd_send_signal(&handle, Signal::CONT);
    Some(wanted)
}
