//! `docs/cli.md` is the programs' own help. `INSTA_UPDATE=always` writes it, as it does snapshots.

use fence_tests::{Run, Sandbox, project_root};

fn describe(sandbox: &Sandbox, words: &[&str], page: &mut String) {
    let help = sandbox.command(words[0]).args(&words[1..]).arg("-h").run().ok();
    let lines: Vec<&str> = help.lines().map(str::trim_end).collect();
    page.push_str(&format!(
        "\n{} {}\n\n```\n{}\n```\n",
        "#".repeat(words.len().min(2) + 1),
        words.join(" "),
        lines.join("\n")
    ));
    let commands = lines
        .iter()
        .skip_while(|line| **line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        describe(sandbox, &[words, &[command]].concat(), page);
    }
}

#[test]
fn the_command_reference_is_what_the_programs_say() {
    let (sandbox, path) = (Sandbox::default(), project_root().join("docs/cli.md"));
    let mut page = "# Command reference\n\nThe programs' own help. `INSTA_UPDATE=always tests/run reference` writes this page.\n".to_owned();
    page.push_str(&format!(
        "\n## install.sh\n\n```\n{}\n```\n",
        sandbox.installer(&["--help"]).run().ok()
    ));
    ["fence-hook", "fence-issuer", "git-fence"]
        .iter()
        .for_each(|program| describe(&sandbox, &[program], &mut page));
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/cli.md is out of date; its first lines say how to write it"
    );
}
