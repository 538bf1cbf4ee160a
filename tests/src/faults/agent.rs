//! One agent. It never doubts its lease, and it stalls without noticing.

use std::ops::Range;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::history::{Granted, Pushed, Told};
use super::{BRANCHES, Pusher, World};
use crate::http::{Connection, request};
use crate::issuer::wanting;
use crate::{Clone, Grant, Ran, Run, eventually};

/// One step in this many ends in a stall that outlasts the lease.
const STALL_ODDS: u32 = 12;

pub struct Agent<'a> {
    world: &'a World,
    number: usize,
    branch: &'static str,
    clone: Clone,
    random: fastrand::Rng,
    last_token: u64,
    turns: u64,
}

impl<'a> Agent<'a> {
    pub fn new(world: &'a World, number: usize) -> Self {
        let clone = world.remote.clone_as(&format!("agent-{number}"));
        clone.git(&["config", "fence.issuer", &format!("http://127.0.0.1:{}", world.port)]);
        Self {
            world,
            number,
            branch: BRANCHES[number % BRANCHES.len()],
            clone,
            random: fastrand::Rng::with_seed(world.run.seed * 1000 + number as u64),
            last_token: 0,
            turns: 0,
        }
    }

    /// The reference incident, step by step: this agent reads, and stalls until `other` has taken
    /// over and pushed. Nothing else runs meanwhile, so no scheduling can change how it ends.
    pub fn be_overtaken_by(&mut self, other: &mut Self) {
        assert_eq!(self.branch, other.branch);
        let overtake = || {
            eventually("the other agent's push lands", || {
                other.take_a_turn(|| {}).filter(|told| *told == Told::Landed)
            });
        };
        self.take_a_turn(overtake).expect("the first agent gets as far as pushing");
    }

    pub fn work(&mut self) {
        while !self.world.is_over() {
            if self.take_a_turn(|| {}).is_none() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// `meanwhile` runs between reading and pushing. `None` if the turn ended before a push.
    fn take_a_turn(&mut self, meanwhile: impl FnOnce()) -> Option<Told> {
        let (world, branch) = (self.world, self.branch);
        let number = self.turns * 100 + self.number as u64;
        self.turns += 1;
        let (epoch, began) = (world.epoch.load(Ordering::SeqCst), world.now());
        let (grant, lease) = self.acquire()?;
        let ended = world.now();
        let outcome = self.write(number, &grant, meanwhile);
        let released = world.now();
        let met_a_failover = epoch % 2 == 1 || epoch != world.epoch.load(Ordering::SeqCst);
        let lease = if met_a_failover { None } else { lease };
        let granted = Granted { branch, token: grant.token, began, ended, lease, released };
        world.history.lock().unwrap().grants.push(granted);
        self.release(&grant);
        outcome
    }

    fn write(&mut self, number: u64, grant: &Grant, meanwhile: impl FnOnce()) -> Option<Told> {
        let (world, branch) = (self.world, self.branch);
        self.perhaps_stall();
        if world.run.pusher != Pusher::GitFence {
            self.run(self.clone.command(&["fetch", "--quiet", "origin", branch]))
                .is_ok()
                .then_some(())?;
        }
        let subject = format!("{number} {}", grant.token);
        let commit = self.clone.git(&[
            "commit-tree",
            "-p",
            &format!("origin/{branch}"),
            "-m",
            &subject,
            "HEAD^{tree}",
        ]);
        self.perhaps_stall();
        meanwhile();
        let (began, refspec) = (world.now(), format!("{commit}:refs/heads/{branch}"));
        let push = self.run(match world.run.pusher {
            Pusher::GitFence => self.clone.command(&["fence", "push", "origin", &refspec]),
            _ => self.clone.push_command(grant, &["--force", &refspec]),
        });
        let told = match push.code {
            Some(0) => Told::Landed,
            _ if push.stderr.contains("FENCED: your token")
                || push.stderr.contains("FENCED: this push") =>
            {
                Told::Fenced
            }
            _ => Told::Unsure,
        };
        world.history.lock().unwrap().pushes.push(Pushed {
            branch,
            number,
            token: grant.token,
            began,
            told,
            mark_after: world.mark(branch),
        });
        Some(told)
    }

    /// The grant, and its lease by the issuer's clock where that is told.
    fn acquire(&mut self) -> Option<(Grant, Option<Range<u64>>)> {
        let (resource, lease_ms) = (format!("refs/heads/{}", self.branch), self.world.run.lease_ms);
        if self.world.run.pusher != Pusher::GitFence {
            let body = wanting(
                &format!("agent-{}", self.number),
                &[&resource],
                json!({"ttl_ms": lease_ms, "wait_ms": 2000}),
            );
            let grant = self.post("acquire", &body)?;
            let lease = grant["granted_at_ms"].as_u64()?..grant["expires_at_ms"].as_u64()?;
            return Some((Grant::from(&grant), Some(lease)));
        }
        let ttl = format!("--ttl={lease_ms}ms");
        let ran = self.run(self.clone.command(&[
            "fence",
            "acquire",
            &resource,
            "--no-branch",
            "--json",
            "--wait=2s",
            &ttl,
        ]));
        if !ran.is_ok() {
            return None;
        }
        let grant = Grant { token: ran.json()["token"].as_u64()?, proof: String::new() };
        // If its last release failed, it has only renewed the grant that it had.
        if std::mem::replace(&mut self.last_token, grant.token) == grant.token {
            self.release(&grant);
            return None;
        }
        Some((grant, None))
    }

    fn release(&self, grant: &Grant) {
        match self.world.run.pusher {
            Pusher::GitFence => drop(self.run(self.clone.command(&["fence", "release"]))),
            _ => drop(self.post("release", &grant.with(json!({})))),
        }
    }

    fn post(&self, route: &str, body: &Value) -> Option<Value> {
        let text = request(&format!("/v1/{route}"), "", Some(&body.to_string()));
        let reply = Connection::open(self.world.port).ok()?.send(text).ok()?.receive().ok()?;
        (reply.status == 200).then_some(reply.body)
    }

    /// Tells the nemesis what there is to stop.
    fn run(&self, mut command: Command) -> Ran {
        let running = command.env("FENCE_HOLDER", format!("agent-{}", self.number)).start();
        self.world.commands[self.number].store(running.pid().into(), Ordering::SeqCst);
        let ran = running.finish();
        self.world.commands[self.number].store(0, Ordering::SeqCst);
        ran
    }

    fn perhaps_stall(&mut self) {
        if self.random.u32(..STALL_ODDS) == 0 {
            let lease_ms = self.world.run.lease_ms;
            std::thread::sleep(Duration::from_millis(self.random.u64(lease_ms..2 * lease_ms)));
        }
    }
}
