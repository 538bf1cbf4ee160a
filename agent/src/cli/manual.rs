//! Completions and the man page, both made from the argument parser.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;
use crate::ops::report::Report;

/// Git's own completion calls `_git_fence` for `git fence`, with one word more in front.
const FOR_GIT: &str = r#"
_git_fence() {
    local COMP_WORDS=(git-fence "${COMP_WORDS[@]:2}") COMP_CWORD=$((COMP_CWORD - 1))
    _gitfence git-fence "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
}
"#;

pub fn completions(shell: Shell) -> anyhow::Result<Report> {
    // The generator's bash script loses its way in a name with a hyphen.
    let name = if shell == Shell::Bash { "gitfence" } else { "git-fence" };
    let mut script: Vec<u8> = Vec::new();
    clap_complete::generate(shell, &mut Cli::command().name(name), name, &mut script);
    let script = String::from_utf8(script)?.replace(" gitfence\n", " git-fence\n");
    write!(std::io::stdout(), "{script}{}", if shell == Shell::Bash { FOR_GIT } else { "" })?;
    Ok(Report::default())
}

/// One page for all subcommands, since `git fence --help` opens only this one.
pub fn man_page() -> anyhow::Result<Report> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let (page, mut roff): (Man, Vec<u8>) = (Man::new(command.clone()), Vec::new());
    page.render_title(&mut roff)?;
    page.render_name_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    let mut pending: Vec<&clap::Command> = command.get_subcommands().collect();
    pending.reverse();
    while let Some(subcommand) = pending.pop() {
        let (part, mut text): (Man, Vec<u8>) = (Man::new(subcommand.clone()), Vec::new());
        part.render_synopsis_section(&mut text)?;
        part.render_description_section(&mut text)?;
        part.render_options_section(&mut text)?;
        writeln!(roff, ".SH \"{}\"", subcommand.get_bin_name().unwrap_or_default().to_uppercase())?;
        roff.extend(String::from_utf8_lossy(&text).replace(".SH ", ".SS ").bytes());
        pending.extend(subcommand.get_subcommands().collect::<Vec<_>>().into_iter().rev());
    }
    page.render_extra_section(&mut roff)?;
    std::io::stdout().write_all(&roff)?;
    Ok(Report::default())
}
