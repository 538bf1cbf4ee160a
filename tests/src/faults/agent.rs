//! One agent. It never doubts its lease, and it stalls without noticing.

use std::ops::Range;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::history::{Granted, Pushed, Told};
use super::{BRANCHES, Pusher, TRUNK, World};
use crate::http::{Connection, request};
use crate::issuer::wanting;
use crate::{Clone, Grant, Ran, Run, eventually};

/// One step in this many ends in a stall that outlasts the lease.
const STALL_ODDS: u32 = 12;

/// Under `--guard-history`, one turn in this many has each shape that also moves the trunk.
const TRUNK_ODDS: u32 = 8;

/// What one push holds. An `update` hook refuses every move of the trunk, so the last two can land
/// only in part.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// A new commit on the branch.
    Branch,
    /// The same commit on the branch and on the trunk.
    BranchAndTrunk,
    /// The trunk moves to the branch's tip, and the branch is deleted.
    MergeAndDelete,
}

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
                other.take_a_turn(Shape::Branch, || {}).filter(|told| *told == Told::Landed)
            });
        };
        self.take_a_turn(Shape::Branch, overtake).expect("the first agent gets as far as pushing");
    }

    /// One push of each shape that lands in part, so that even the shortest run has both.
    pub fn push_in_part(&mut self) {
        for shape in [Shape::BranchAndTrunk, Shape::MergeAndDelete] {
            self.take_a_turn(shape, || {}).expect("the agent gets as far as pushing");
        }
    }

    pub fn work(&mut self) {
        while !self.world.is_over() {
            let shape = match (self.world.run.pusher, self.random.u32(..TRUNK_ODDS)) {
                (Pusher::GuardHistory, 0) => Shape::BranchAndTrunk,
                (Pusher::GuardHistory, 1) => Shape::MergeAndDelete,
                _ => Shape::Branch,
            };
            if self.take_a_turn(shape, || {}).is_none() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// `meanwhile` runs between reading and pushing. `None` if the turn ended before a push.
    fn take_a_turn(&mut self, shape: Shape, meanwhile: impl FnOnce()) -> Option<Told> {
        let (world, branch) = (self.world, self.branch);
        let number = self.turns * 100 + self.number as u64;
        self.turns += 1;
        let (epoch, began) = (world.epoch.load(Ordering::SeqCst), world.now());
        let (grant, lease) = self.acquire()?;
        let ended = world.now();
        let outcome = self.write(number, &grant, shape, meanwhile);
        let released = world.now();
        let met_a_failover = epoch % 2 == 1 || epoch != world.epoch.load(Ordering::SeqCst);
        let lease = if met_a_failover { None } else { lease };
        let granted = Granted { branch, token: grant.token, began, ended, lease, released };
        world.history.lock().unwrap().grants.push(granted);
        self.release(&grant);
        outcome
    }

    fn write(
        &mut self,
        number: u64,
        grant: &Grant,
        shape: Shape,
        meanwhile: impl FnOnce(),
    ) -> Option<Told> {
        let (world, branch) = (self.world, self.branch);
        self.perhaps_stall();
        self.run(self.clone.command(&["fetch", "--quiet", "origin", branch]))
            .is_ok()
            .then_some(())?;
        if shape == Shape::MergeAndDelete {
            return Some(self.merge_and_delete(grant));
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
            _ if shape == Shape::BranchAndTrunk => {
                let trunk = format!("{commit}:{TRUNK}");
                self.clone.push_command(grant, &["--porcelain", "--force", &refspec, &trunk])
            }
            _ => self.clone.push_command(grant, &["--force", &refspec]),
        });
        let told = if shape == Shape::BranchAndTrunk && has_moved(&push, &refspec) {
            world.history.lock().unwrap().landed_in_part += 1;
            Told::Landed
        } else {
            told_by(&push)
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

    /// The trunk never takes the branch's commits, so the fence must not let the branch go.
    fn merge_and_delete(&mut self, grant: &Grant) -> Told {
        let (world, branch) = (self.world, self.branch);
        self.perhaps_stall();
        let (merge, delete) = (format!("origin/{branch}:{TRUNK}"), format!(":refs/heads/{branch}"));
        let push = self.run(self.clone.push_command(grant, &[&merge, &delete]));
        // With the branch gone its numbers are lost, and its agents have nothing left to read.
        if world.remote.tip(branch).is_none() {
            world.is_over.store(true, Ordering::SeqCst);
        }
        told_by(&push)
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

fn told_by(push: &Ran) -> Told {
    let is_fenced =
        ["FENCED: your token", "FENCED: this push"].iter().any(|start| push.stderr.contains(start));
    match push.code {
        Some(0) => Told::Landed,
        _ if is_fenced => Told::Fenced,
        _ => Told::Unsure,
    }
}

/// Whether `git push --porcelain` reports a fast-forward or a forced update for `refspec`.
fn has_moved(push: &Ran, refspec: &str) -> bool {
    push.stdout.lines().any(|line| line.starts_with([' ', '+']) && line.contains(refspec))
}
