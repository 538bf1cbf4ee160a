//! Every benchmark, each beside its baseline in the same run. Start it with `tests/bench`.

mod agents;
mod client;
mod histories;
mod laptop;
mod load;
mod pushes;
mod report;
mod rules;
mod servers;
mod sound;

/// A benchmark is handed the factor by which to grow its sizes.
type Benchmark = fn(usize);

const ALL: &[(&str, Benchmark)] = &[
    ("push", pushes::one_commit),
    ("paths", pushes::guarded_paths),
    ("rules", rules::every_rule),
    ("numbers", rules::a_migration_among_many_branches),
    ("history", rules::branches_at_old_commits),
    ("sound", sound::no_migration),
    ("django", sound::a_django_migration),
    ("branches", sound::many_branches_in_one_push),
    ("audit", sound::audit),
    ("refs", pushes::many_refs),
    ("install", pushes::many_repositories),
    ("grants", servers::grants),
    ("crowd", servers::crowded_scope),
    ("waiters", servers::waiters),
    ("memory", servers::memory),
    ("connections", client::connections),
    ("lock-files", client::lock_files),
    ("growth", client::growth),
    ("harness", agents::harness),
    ("laptop", laptop::hooks),
    ("local-issuer", laptop::issuer),
    ("shell", laptop::long_commands),
    ("run", agents::run),
    ("migrations", agents::migrations),
];

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let scale = if arguments.iter().any(|argument| argument == "--large") { 10 } else { 1 };
    let names: Vec<&str> =
        arguments.iter().map(String::as_str).filter(|name| *name != "--large").collect();
    if let Some(unknown) = names.iter().find(|name| ALL.iter().all(|(known, _)| known != *name)) {
        let known: Vec<&str> = ALL.iter().map(|(name, _)| *name).collect();
        eprintln!(
            "There is no benchmark {unknown}. Usage: tests/bench [--large] [{}]...",
            known.join("|")
        );
        std::process::exit(2);
    }
    for (name, benchmark) in ALL.iter().filter(|(name, _)| names.is_empty() || names.contains(name))
    {
        println!("\n== {name}");
        benchmark(scale);
    }
}
