//! The push options that are meant for the fence.

use fence_common::wire::{
    DISCARD_OPTION, EXPLAIN_OPTION, PROOF_OPTION, REPLACES_OPTION, TOKEN_OPTION,
};
use fence_common::{Proof, Refusal, Token};
use gix::ObjectId;

const FORMS: &str = "The accepted forms are -o fence=<token>, -o fence-proof=<proof> and \
                     -o fence-discard=<object id>, each after its own -o.";
/// Anything longer may hold a proof, and is not repeated in a refusal.
const QUOTED_BYTES: usize = 24;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub token: Option<Token>,
    pub proof: Option<Proof>,
    pub discards: Vec<ObjectId>,
    /// The tips for which only the history rule is lifted. None of them is among the discards.
    pub replaced: Vec<ObjectId>,
    pub explains: bool,
}

pub fn from_environment() -> Result<Options, Refusal> {
    let count = std::env::var("GIT_PUSH_OPTION_COUNT").ok().and_then(|count| count.parse().ok());
    let given = (0..count.unwrap_or(0_usize))
        .map_while(|index| std::env::var_os(format!("GIT_PUSH_OPTION_{index}")));
    parse(given.map(|option| option.to_string_lossy().into_owned()))
}

pub fn parse(given: impl Iterator<Item = String>) -> Result<Options, Refusal> {
    let mut options = Options::default();
    for option in given {
        let invalid = |problem: &dyn std::fmt::Display| {
            Refusal::invalid(format!("push option {}", quoted(&option)), problem).with_remedy(FORMS)
        };
        match option.split_once('=') {
            Some((TOKEN_OPTION, value)) => {
                let token: Token = value.parse().map_err(|problem| invalid(&problem))?;
                if let Some(other) = options.token.replace(token).filter(|other| *other != token) {
                    return Err(invalid(&format!("a push has one token, and it also has {other}")));
                }
            }
            Some((PROOF_OPTION, value)) => {
                let proof: Proof = value.parse().map_err(|problem| invalid(&problem))?;
                if options.proof.replace(proof.clone()).is_some_and(|other| other != proof) {
                    return Err(invalid(&"a push has one proof, and this has two"));
                }
            }
            Some((name @ (DISCARD_OPTION | REPLACES_OPTION), value)) => {
                let tip = ObjectId::from_hex(value.as_bytes())
                    .map_err(|_| invalid(&"give the tip's whole object id, of 40 or 64 digits"))?;
                match name {
                    DISCARD_OPTION => options.discards.push(tip),
                    _ => options.replaced.push(tip),
                }
            }
            // Ignoring it would send the push through unfenced, and its author would never know.
            _ if is_near_miss(&option) => {
                return Err(invalid(&"it is not one of the fence's options"));
            }
            _ => options.explains |= option == EXPLAIN_OPTION,
        }
    }
    if options.token.is_none() && options.proof.is_some() {
        return Err(
            Refusal::invalid("push options", "there is a proof but no token").with_remedy(FORMS)
        );
    }
    options.discards.retain(|tip| !options.replaced.contains(tip));
    Ok(options)
}

/// `Fence=5`, `fence 5`, `-o fence=5` and `fence_token=5` are; `fenced=yes` is someone else's.
fn is_near_miss(option: &str) -> bool {
    let lower = option.trim().to_lowercase();
    let bare =
        lower.strip_prefix("-o").unwrap_or(&lower).trim_start_matches([' ', '-', '=', '"', '\'']);
    bare.strip_prefix(TOKEN_OPTION).is_some_and(|rest| {
        !rest.starts_with(char::is_alphabetic)
            || rest.starts_with("token")
            || rest.starts_with("proof")
    })
}

fn quoted(option: &str) -> String {
    if option.len() <= QUOTED_BYTES && !option.to_lowercase().contains("proof") {
        return format!("{option:?}");
    }
    let is_key = |c: &char| c.is_ascii_alphabetic() || " -_".contains(*c);
    let key: String = option.chars().take_while(is_key).take(PROOF_OPTION.len()).collect();
    format!("\"{key}…\"")
}
