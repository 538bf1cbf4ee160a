//! Agents take a lease, read a set from a branch, add a unique number and force-push, on the real
//! programs, while faults are thrown at them. A [checker](history) then reads what happened.
//!
//! Every run opens with the reference incident, played step by step, so a run with no fence always
//! loses an update. After that the agents run freely.
//!
//! The seed fixes each agent's stalls and the order of the faults. It cannot fix the kernel's
//! scheduling, so a replay is alike and not identical.

mod agent;
pub mod history;
pub mod honest;
mod nemesis;
mod sentinels;
mod servers;
pub mod team;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use agent::Agent;
use history::{History, Landing};
use servers::Servers;

use crate::Remote;

const AGENTS_PER_BRANCH: usize = 3;
const BRANCHES: [&str; 2] = ["one", "two"];
const TRUNK: &str = "refs/heads/main";
/// A run that is not getting its pushes through ends by itself.
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pusher {
    /// The control: leases, and no hook.
    Unfenced,
    /// `git push --force` with a token, and no history rule.
    TokenAlone,
    /// The same under `--guard-history`, with some pushes that land only in part.
    GuardHistory,
    GitFence,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub pusher: Pusher,
    pub connected: bool,
    pub redis: bool,
    /// How many acknowledged pushes to go on for.
    pub pushes: usize,
    /// Stalls are measured in leases, so a short one makes a quick run. It must still outlast a turn
    /// without stalls, or every agent is overtaken and nothing lands.
    pub lease_ms: u64,
    pub seed: u64,
}

/// What the agents and the nemesis share.
struct World {
    run: Run,
    remote: Remote,
    /// Where the agents reach the issuer, through a relay that can drop replies.
    port: u16,
    history: Mutex<History>,
    clock: AtomicU64,
    is_over: AtomicBool,
    /// Odd during a failover of Redis, which ends grants early.
    epoch: AtomicU64,
    /// For each agent: the command that it is running, or 0.
    commands: Vec<AtomicU64>,
}

impl World {
    /// A moment that is later than every moment taken before.
    fn now(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::SeqCst)
    }

    fn mark(&self, branch: &str) -> Option<u64> {
        let files = std::fs::read_dir(self.remote.path.join("fence/marks")).ok()?.flatten();
        let hint = format!("refs-heads-{branch}.");
        let file =
            files.into_iter().find(|file| file.file_name().to_string_lossy().starts_with(&hint))?;
        let text = std::fs::read_to_string(file.path()).ok()?;
        text.lines().find_map(|line| line.strip_prefix("token ")?.parse().ok())
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }
}

impl Run {
    /// The history, and how many faults of each kind were thrown.
    pub fn carry_out(self) -> (History, BTreeMap<&'static str, usize>) {
        let remote = Remote::plain(&[]);
        let settings =
            [["core.logAllRefUpdates", "always"], ["receive.advertisePushOptions", "true"]];
        for setting in settings {
            remote.git(&[&["config"][..], &setting].concat()).ok();
        }
        let mut servers = Servers::start(&remote.sandbox, self.redis);
        if self.pusher != Pusher::Unfenced {
            let url = format!("--issuer={}", servers.relay.url());
            let options = [
                self.connected.then_some(url.as_str()),
                (self.pusher == Pusher::GuardHistory).then_some("--guard-history"),
            ];
            remote.admin("install", &options.into_iter().flatten().collect::<Vec<&str>>()).ok();
        }
        BRANCHES.iter().for_each(|branch| drop(remote.git(&["branch", branch, "main"]).ok()));
        remote.hook("update", &format!(r#"[ "$1" != {TRUNK} ]"#));
        let agents = AGENTS_PER_BRANCH * BRANCHES.len();
        let world = World {
            run: self,
            remote,
            port: servers.relay.port,
            history: Mutex::default(),
            clock: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
            epoch: AtomicU64::new(0),
            commands: (0..agents).map(|_| AtomicU64::new(0)).collect(),
        };
        let mut agents: Vec<Agent<'_>> =
            (0..agents).map(|number| Agent::new(&world, number)).collect();
        let [stalls, overtakes] = agents.get_disjoint_mut([0, BRANCHES.len()]).unwrap();
        stalls.be_overtaken_by(overtakes);
        if self.pusher == Pusher::GuardHistory {
            overtakes.push_in_part();
        }
        let faults = std::thread::scope(|scope| {
            let world = &world;
            let threads: Vec<_> =
                agents.into_iter().map(|mut agent| scope.spawn(move || agent.work())).collect();
            let nemesis = scope.spawn(|| nemesis::wreak(world, &mut servers));
            let deadline = Instant::now() + LONGEST;
            while world.history.lock().unwrap().acknowledged().count() < self.pushes
                && Instant::now() < deadline
                && !nemesis.is_finished()
                && !threads.iter().any(|thread| thread.is_finished())
            {
                std::thread::sleep(Duration::from_millis(50));
            }
            world.is_over.store(true, Ordering::SeqCst);
            nemesis.join().unwrap()
        });
        let mut history = world.history.into_inner().unwrap();
        BRANCHES.iter().for_each(|branch| read_outcome(&world.remote, branch, &mut history));
        (history, faults)
    }
}

/// Each commit's subject is its number and its token, and the set is the branch's history. A branch
/// that has been deleted leaves nothing.
fn read_outcome(remote: &Remote, branch: &'static str, history: &mut History) {
    if remote.tip(branch).is_none() {
        return;
    }
    let subjects = |how: &[&str]| -> Vec<(u64, u64)> {
        let log = remote.git(&[&["log", "--format=%s"][..], how, &[branch]].concat()).ok();
        log.lines()
            .rev()
            .filter_map(|line| line.split_once(' '))
            .map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap()))
            .collect()
    };
    history.surviving.extend(subjects(&[]).into_iter().map(|(number, _)| number));
    history.landings.extend(
        subjects(&["--walk-reflogs"]).into_iter().map(|(number, token)| Landing {
            branch,
            number,
            token,
        }),
    );
}
