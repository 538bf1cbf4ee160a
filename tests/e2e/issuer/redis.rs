use fence_tests::issuer::wanting;
use fence_tests::process::Signal;
use fence_tests::redis::Redis;
use fence_tests::{Grant, Issuer, Sandbox, eventually, json};

fn until_healthy(issuer: &Issuer) {
    eventually("the issuer is healthy", || (issuer.get("/healthz").status == 200).then_some(()));
}

fn serve_fails(sandbox: &Sandbox, options: &[&str]) -> fence_tests::Ran {
    Issuer::admin(sandbox, &[&["serve", "--listen", "127.0.0.1:0"], options].concat())
}

/// A's grant is current when `remember` runs. Then B supersedes it, and `lose` loses that.
fn a_loss_repeats_no_token_and_revives_no_grant<S>(
    set_up: impl Fn(&Sandbox) -> (S, String),
    remember: impl Fn(&mut S),
    lose: impl Fn(&mut S),
) {
    for restarts_issuers in [false, true] {
        let sandbox = Sandbox::default();
        let (mut servers, url) = set_up(&sandbox);
        let mut issuers = [(); 2].map(|()| Issuer::start(&sandbox, &["--redis", &url]));
        issuers.iter().for_each(until_healthy);
        let a = issuers[0].grant("agent-a", &["x"]);
        issuers[1].post("release", &a.with(json!({"resumable": true}))).ok();
        remember(&mut servers);
        let b = issuers[1].grant("agent-b", &["x"]);
        issuers[0].check(&a).refused(410, "FENCED");
        if restarts_issuers {
            issuers.iter_mut().for_each(|issuer| issuer.process.kill());
        }
        lose(&mut servers);
        let mut highest = b.token;
        for (issuer, name) in issuers.iter_mut().zip(["x", "y"]) {
            if restarts_issuers {
                issuer.restart();
            }
            until_healthy(issuer);
            issuer.post("renew", &a.with(json!({}))).refused(410, "FENCED");
            let next = issuer.grant("agent-c", &[name]).token;
            assert!(next > highest, "Rising");
            highest = next;
        }
    }
}

fn one_server(sandbox: &Sandbox) -> (Redis, String) {
    let redis = Redis::start(sandbox, "enable-debug-command yes");
    let url = redis.url.clone();
    (redis, url)
}

#[test]
fn flushall() {
    a_loss_repeats_no_token_and_revives_no_grant(
        one_server,
        |_| {},
        |redis| drop(redis.cli(&["FLUSHALL"])),
    );
}

#[test]
fn kill_9_with_no_persistence() {
    a_loss_repeats_no_token_and_revives_no_grant(one_server, |_| {}, Redis::restart);
}

#[test]
fn a_restore_of_an_old_snapshot() {
    a_loss_repeats_no_token_and_revives_no_grant(
        one_server,
        |redis| drop(redis.cli(&["SAVE"])),
        Redis::restart,
    );
}

#[test]
fn the_eviction_of_one_key() {
    let evict = |redis: &mut Redis| assert_eq!(redis.cli(&["DEL", "fence:{fence}:claims"]), "1");
    a_loss_repeats_no_token_and_revives_no_grant(one_server, |_| {}, evict);
}

#[test]
fn a_sentinel_failover_to_a_lagging_replica() {
    let set_up = |sandbox: &Sandbox| {
        let master = Redis::start(sandbox, "");
        let replica = Redis::start(sandbox, &format!("replicaof 127.0.0.1 {}", master.port));
        eventually("it replicates", || {
            replica.cli(&["INFO"]).contains("master_link_status:up").then_some(())
        });
        let watch = format!(
            "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 2000",
            master.port
        );
        let sentinel =
            Redis::start(sandbox, &format!("{watch}\nsentinel failover-timeout main 3000"));
        eventually("it knows the replica", || {
            sentinel
                .cli(&["SENTINEL", "replicas", "main"])
                .contains("master-link-status\nok")
                .then_some(())
        });
        let url = format!(
            "redis+sentinel://127.0.0.1:{},127.0.0.1:{}/main",
            fence_tests::sandbox::free_port(),
            sentinel.port
        );
        ([master, replica, sentinel], url)
    };
    let cut_replication = |[master, replica, _]: &mut [Redis; 3]| {
        eventually("the replica has A's grant", || {
            (replica.cli(&["ZCARD", "fence:{fence}:lapsed"]) == "2").then_some(())
        });
        master.cli(&["ACL", "SETUSER", "default", "-psync", "-sync"]);
        master.cli(&["CLIENT", "KILL", "TYPE", "replica"]);
    };
    let fail_over = |[master, replica, _]: &mut [Redis; 3]| {
        assert!(
            !replica.cli(&["HGETALL", "fence:{fence}:grants"]).contains("agent-b"),
            "the replica must lag"
        );
        master.process.kill();
        eventually("the replica is promoted", || {
            // Sentinel cuts the replica's clients off as it promotes it, so its log is read instead.
            replica.sandbox.read(replica.file("log")).contains("MASTER MODE enabled").then_some(())
        });
    };
    a_loss_repeats_no_token_and_revives_no_grant(set_up, cut_replication, fail_over);
}

#[test]
fn a_running_issuer_notices_old_data_loaded_into_the_same_server() {
    let sandbox = Sandbox::default();
    let (redis, url) = one_server(&sandbox);
    let issuer = Issuer::start(&sandbox, &["--redis", &url]);
    let a = issuer.grant("a", &["x"]);
    redis.cli(&["SAVE"]);
    issuer.release(&a);
    issuer.process.signal(Signal::STOP);
    assert_eq!(redis.cli(&["DEBUG", "RELOAD", "NOSAVE"]), "OK");
    // An issuer that never saw the release writes first, and so hides that time went back.
    Issuer::start(&sandbox, &["--redis", &url]).grant("b", &["y"]);
    issuer.process.signal(Signal::CONT);
    until_healthy(&issuer);
    issuer.check(&a).refused(410, "FENCED");
}

#[test]
fn exclusive_holds_across_issuers_and_prefixes_keep_apart_and_keys_do_not_pile_up() {
    let sandbox = Sandbox::default();
    let redis = Redis::start(&sandbox, "");
    let issuers = ["one", "one", "two"]
        .map(|prefix| Issuer::start(&sandbox, &["--redis", &redis.url, "--redis-prefix", prefix]));
    for round in 0..20 {
        let body = wanting("a", &[&round.to_string()], json!({})).to_string();
        let racers: Vec<_> =
            (0..8).map(|n| issuers[n % 2].begin("/v1/acquire", Some(&body)).unwrap()).collect();
        let winners: Vec<_> = racers
            .into_iter()
            .map(|mut racer| racer.receive().unwrap())
            .filter(|r| r.status == 200)
            .collect();
        assert_eq!(winners.len(), 1, "Exclusive");
        issuers[1].release(&Grant::from(&winners[0].body));
    }
    issuers[0].grant("a", &["x"]);
    issuers[2].grant("a", &["x"]);
    assert_eq!(redis.cli(&["KEYS", "one:{one}:*"]).lines().count(), 9);
    assert_eq!(redis.cli(&["DBSIZE"]), "17");
}

#[test]
fn while_redis_is_away_the_answer_is_unavailable_and_service_resumes_by_itself() {
    let sandbox = Sandbox::default();
    let mut redis = Redis::start(&sandbox, "");
    redis.process.kill();
    let issuer = Issuer::start(&sandbox, &["--redis", &redis.url]);
    issuer.post("acquire", &wanting("a", &["x"], json!({}))).refused(503, "UNAVAILABLE");
    redis.restart();
    let grant = issuer.grant("a", &["x"]);
    let mut waiter = issuer
        .begin("/v1/acquire", Some(&wanting("b", &["x"], json!({"wait_ms": 600_000})).to_string()))
        .unwrap();
    issuer.wait_for_waiters(1);
    redis.process.signal(Signal::STOP);
    assert!(
        issuer.check(&grant).refused(503, "UNAVAILABLE")["cause"]
            .as_str()
            .unwrap()
            .contains("did not answer in time")
    );
    waiter.receive().unwrap().refused(503, "UNAVAILABLE");
    redis.process.signal(Signal::CONT);
    until_healthy(&issuer);
    issuer.check(&grant).ok();
}

#[test]
fn passwords_acl_users_and_tls_work_and_no_password_is_shown() {
    let sandbox = Sandbox::default();
    sandbox.make_certificates();
    let tls = format!(
        "port 0\ntls-port PORT\ntls-auth-clients no\ntls-cert-file {}\ntls-key-file {}",
        sandbox.at("tls.pem"),
        sandbox.at("tls.key")
    );
    let user = "user fence on >s3cret/2 ~fence:* +@read +@write +@scripting +@connection +info +time -flushall -flushdb";
    let redis = Redis::start(&sandbox, &format!("{tls}\nrequirepass s3cret-1\n{user}"));
    let watch =
        format!("sentinel monitor main 127.0.0.1 {} 1\n{tls}\nrequirepass s3cret-3", redis.port);
    let sentinel = Redis::start(&sandbox, &watch);
    let url = |login: &str| format!("rediss://{login}@127.0.0.1:{}", redis.port);
    let through_sentinel = format!(
        "rediss+sentinel://fence:s3cret%2F2@127.0.0.1:{}/main?sentinel_password=s3cret-3",
        sentinel.port
    );
    for url in [url(":s3cret-1"), url("fence:s3cret%2F2"), through_sentinel] {
        let issuer = Issuer::start(&sandbox, &["--redis", &url, "--redis-ca-file", "ca.pem"]);
        issuer.release(&issuer.grant("a", &["x"]));
        assert!(!issuer.log().contains("s3cret"));
    }
    serve_fails(&sandbox, &["--redis", &url(":s3cret-4"), "--redis-ca-file", "ca.pem"])
        .fails("refuses the issuer")
        .omits("s3cret");
    serve_fails(&sandbox, &["--redis", &url(":s3cret-1")]).fails("certificate");
    serve_fails(&sandbox, &["--redis", "http://:s3cret@x"]).fails("--redis takes").omits("s3cret");
}

#[test]
fn start_up_names_unsafe_settings_and_refuses_a_cluster_or_a_newer_format() {
    let sandbox = Sandbox::default();
    for (config, warnings) in
        [("maxmemory-policy allkeys-lru", 2), ("appendonly yes\nappendfsync always", 0)]
    {
        let redis = Redis::start(&sandbox, config);
        let issuer = Issuer::start(&sandbox, &["--redis", &redis.url]);
        eventually("start-up is logged", || {
            issuer.log().contains("holds no earlier grants").then_some(())
        });
        assert_eq!(issuer.log().matches(r#""level":"warn""#).count(), warnings);
        assert_eq!(issuer.log().contains("noeviction"), warnings > 0);
        redis.cli(&["HSET", "fence:{fence}:meta", "version", "2"]);
        serve_fails(&sandbox, &["--redis", &redis.url]).fails("format 2; upgrade");
    }
    let cluster = Redis::start(&sandbox, "cluster-enabled yes");
    serve_fails(&sandbox, &["--redis", &cluster.url]).fails("is a Cluster");
}

#[test]
fn a_redis_that_forbids_info_is_refused_at_start_with_the_reason() {
    let sandbox = Sandbox::default();
    for config in ["user default on nopass ~* +@all -info", "rename-command INFO \"\""] {
        let redis = Redis::start(&sandbox, config);
        serve_fails(&sandbox, &["--redis", &redis.url])
            .fails("the INFO command, by which it notices a restart");
    }
}

#[test]
fn a_refusal_after_a_restart_says_why() {
    for config in ["", "appendonly yes\nappendfsync always"] {
        let sandbox = Sandbox::default();
        let mut redis = Redis::start(&sandbox, config);
        let issuer = Issuer::start(&sandbox, &["--redis", &redis.url]);
        let grant = issuer.grant("a", &["x"]);
        redis.restart();
        until_healthy(&issuer);
        let cause = issuer.check(&grant).refused(410, "FENCED")["cause"].to_string();
        assert!(cause.contains("every grant ended at") && cause.contains("restarted"), "{cause}");
    }
}
