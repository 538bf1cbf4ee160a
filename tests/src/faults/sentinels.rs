//! A Redis master, its replica, and three Sentinels that elect a leader and fail over by themselves.

use std::time::Duration;

use crate::redis::Redis;
use crate::{Sandbox, eventually};

/// How long a master may be silent. Between our failovers it is long, so that a busy machine
/// causes none that the checker does not know of.
const CALM_MS: &str = "600000";
const ALERT_MS: &str = "400";

pub struct Sentinels {
    master: Redis,
    replica: Redis,
    sentinels: [Redis; 3],
}

impl Sentinels {
    pub fn start(sandbox: &Sandbox) -> Self {
        let master = Redis::start(sandbox, "");
        let replica = Redis::start(sandbox, &format!("replicaof 127.0.0.1 {}", master.port));
        until_replicating(&replica);
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel failover-timeout main 1500\n\
             sentinel down-after-milliseconds main {CALM_MS}",
            master.port
        );
        Self { master, replica, sentinels: std::array::from_fn(|_| Redis::start(sandbox, &config)) }
    }

    pub fn url(&self) -> String {
        let members = self.sentinels.each_ref().map(|member| format!("127.0.0.1:{}", member.port));
        format!("redis+sentinel://{}/main", members.join(","))
    }

    /// Cuts the replica off for `lag`, so that it lacks the last writes, and kills the master. Once
    /// the Sentinels have promoted the replica, the old master comes back as its replica.
    pub fn lose_the_master(&mut self, lag: Duration) {
        self.until_all_say(&["SENTINEL", "MASTER", "main"], "num-other-sentinels\n2");
        self.until_all_say(&["SENTINEL", "REPLICAS", "main"], "flags\nslave\n");
        self.master.cli_until_answered(&["ACL", "SETUSER", "default", "-psync", "-sync"]);
        self.master.cli_until_answered(&["CLIENT", "KILL", "TYPE", "replica"]);
        std::thread::sleep(lag);
        self.master.process.kill();

        let port = self.replica.port.to_string();
        self.suspect_after(ALERT_MS);
        self.until_all_say(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"], &port);
        self.suspect_after(CALM_MS);

        std::mem::swap(&mut self.master, &mut self.replica);
        self.replica.restart();
        self.replica.cli_until_answered(&["REPLICAOF", "127.0.0.1", &port]);
        until_replicating(&self.replica);
    }

    fn suspect_after(&self, silence_ms: &str) {
        for sentinel in &self.sentinels {
            sentinel.cli(&["SENTINEL", "SET", "main", "down-after-milliseconds", silence_ms]);
        }
    }

    fn until_all_say(&self, question: &[&str], answer: &str) {
        for sentinel in &self.sentinels {
            eventually(&format!("each Sentinel says {answer:?}"), || {
                sentinel.cli(question).contains(answer).then_some(())
            });
        }
    }
}

fn until_replicating(replica: &Redis) {
    eventually("it replicates", || {
        replica
            .cli_until_answered(&["INFO", "replication"])
            .contains("master_link_status:up")
            .then_some(())
    });
}
