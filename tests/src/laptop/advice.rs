//! A model that knows nothing of git-fence, and does just as it is told.

const TRIES: usize = 5;

/// Runs a command in the agent's shell, and gives what the model is sent.
pub type Shell<'a> = dyn FnMut(&str) -> String + 'a;

/// The id that comes after changes which are to be read.
pub fn review_id(told: &str) -> Option<&str> {
    told.rsplit_once("git fence reviewed ")?
        .1
        .get(..12)
        .filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Does what `told` advises, and gives all that it is told meanwhile. `None` if there is no advice.
pub fn follow(told: &str, shell: &mut Shell<'_>) -> Option<String> {
    if let Some(id) = review_id(told) {
        return Some(shell(&format!("git fence reviewed {id}")));
    }
    let command = told
        .split('`')
        .skip(1)
        .step_by(2)
        .find(|command| command.starts_with("git fence check --fix"))?;
    let mut all = shell(command);
    if let Some(id) = review_id(&all) {
        all += &shell(&format!("git fence reviewed {id} && {command}"));
    }
    Some(all + &shell("git add --all && git commit -qm Mend"))
}

/// Gives all that it was told.
#[track_caller]
pub fn until_it_passes(command: &str, shell: &mut Shell<'_>) -> String {
    let mut all = String::new();
    for _ in 0..TRIES {
        let told = shell(&format!("{command} && echo it-has-$((6 * 7))"));
        all += &told;
        if told.contains("it-has-42") {
            return all;
        }
        all +=
            &follow(&told, shell).unwrap_or_else(|| panic!("there is no advice to follow:\n{all}"));
    }
    panic!("the advice leads nowhere:\n{all}")
}
