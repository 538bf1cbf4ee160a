//! `receive.advertisePushOptions`, which git leaves off. Each function takes a `git config`
//! command that is already aimed at the right file.

use std::process::Command;

use super::problem::Problem;
use crate::git;

pub const KEY: &str = "receive.advertisePushOptions";

pub fn are_on(config: &mut Command) -> anyhow::Result<bool> {
    Ok(git::lookup(config.args(["--type=bool", "--get", KEY]))?.as_deref() == Some(b"true"))
}

pub fn turn_on(config: &mut Command) -> anyhow::Result<()> {
    git::run(config.args([KEY, "true"])).map(drop)
}

pub fn problem(config: &mut Command) -> anyhow::Result<Option<Problem>> {
    let off = Problem::new(
        "push options",
        "they are off, so no token can arrive",
        format!("Set {KEY} to true."),
    );
    Ok((!are_on(config)?).then_some(off))
}
