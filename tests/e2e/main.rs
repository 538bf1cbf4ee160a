//! The product from outside: the real programs, real `git push` and real servers. One test program,
//! so that it is linked once.

/// Holds text to a snapshot, apart from times, temporary folders, ports and object ids.
macro_rules! snapshot {
    ($text:expr) => {
        insta::with_settings!({omit_expression => true, filters => vec![
            (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "[time]"),
            (r"/\S*?/fence-[[:alnum:]]{6}\b", "[tmp]"),
            (r"\+edit \d+", "+[edit]"),
            (r"127\.0\.0\.1:[1-9]\d{4}", "[address]"),
            (r"\b[0-9a-f]{40}\b|\b[0-9a-f]{12}\b", "[id]"),
            (r"\b(\d+[hms]+ )*(?:\d+\.)?\d+m?s\b( left| ago| of silence|\.)", "[span]$2"),
        ]}, { insta::assert_snapshot!($text) })
    };
}

/// Tests that run inside [`fence_tests::harness::isolated`].
macro_rules! in_a_real_harness {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        #[ignore = "slow to set up: tests/run --all runs it"]
        fn $name() {
            fence_tests::harness::isolated(|| $body);
        }
    )*};
}

mod admin {
    mod debian;
    mod doctor;
    mod install;
    mod marks;
    mod package;
}

mod agent {
    mod check;
    pub mod check_jobs;
    mod check_queues;
    mod cursor;
    mod files;
    mod first_write;
    mod grant;
    mod harness;
    mod harness_pushes;
    mod harness_reads;
    mod honest_work;
    mod init;
    mod lost_work;
    mod mcp;
    mod parallel;
    mod proxy;
    mod push;
    mod push_refs;
    mod random;
    mod real_harnesses;
    mod refused_writes;
    mod reviewed;
    mod rewrites;
    mod run;
    mod run_pushes;
    pub mod scene;
    mod setup;
    mod verdicts;
    mod work_trees;
}

mod db {
    mod enforce;
    mod migrate;
    mod mysql;
    mod pooler;
    mod reruns;
}

mod laptop {
    mod copies;
    mod generators;
    mod issuer;
    mod local_work;
    mod merges;
    mod pushes;
    mod real_harnesses;
    mod sessions;
    mod up;
}

mod packages {
    mod installs;
    pub mod made;
    mod making;
}

mod sound {
    mod audit;
    mod bad_input;
    mod fix;
    mod init;
    mod next;
    mod real_tools;
    mod scene;
    mod verdicts;
}

mod faults;
mod formats;
mod reference;
mod upgrade;

mod manual {
    mod links;
    mod page;
    mod readers;
}

mod forges {
    mod forgejo;
    mod ghes;
    mod ghes_names;
    mod gitaly;
    mod gitea;
    mod gitea_actions;
    mod gitea_routes;
    mod gitea_team;
    pub mod gitlab;
    mod gitolite;
}

mod hook {
    mod agent_merges;
    mod bad_input;
    mod connected;
    mod history;
    mod idle_rules;
    mod landing;
    mod limits;
    mod new_trunks;
    mod numbers;
    mod paths;
    mod paths_against_git;
    mod people;
    mod repo_rules;
    pub mod scene;
    mod serial;
    mod standalone;
}

mod issuer {
    mod api;
    mod clock;
    mod damage;
    mod durability;
    mod edge;
    mod incidents;
    mod keys;
    mod marks;
    mod neighbours;
    mod openapi;
    mod page;
    mod page_figures;
    mod page_reading;
    mod proxy;
    mod redis;
    mod waiting;
}
