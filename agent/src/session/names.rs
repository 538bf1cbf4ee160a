//! What a person or a model means by the name of a resource, and how to spell one for them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::builder::{OsStringValueParser, TypedValueParser};
use fence_common::advice::{folded, shell_word};
use fence_common::{Refusal, Resource};

use super::Session;
use fence_common::git_process::{spelt, unspelt};

/// Starts a path from the top of the work tree, as it does for git.
const FROM_THE_TOP: &str = ":/";

/// Reads an argument that need not be UTF-8.
pub fn any_name() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|name: OsString| spelt(name.as_bytes()))
}

fn parse(name: &str) -> Result<Resource, Refusal> {
    let name = Resource::from_ref(name.as_bytes());
    name.as_str().parse().map_err(|problem| Refusal::invalid("resource", problem))
}

impl Session {
    /// A path from here, a path from the top, a branch, a tag, or else a label.
    pub fn resource(&self, name: &str) -> anyhow::Result<Resource> {
        if let Some(path) = name.strip_prefix(FROM_THE_TOP) {
            return Ok(parse(path)?);
        }
        let (tree, path) = (&self.tree, self.folder.join(unspelt(name)));
        let is_path = name.starts_with(['/', '.']) || path.exists();
        if is_path && let Some(resource) = tree.resource_of(&path) {
            return Ok(resource);
        }
        let resource = parse(name)?;
        if resource.is_ref() || self.is_in_the_tree(&resource) {
            return Ok(resource);
        }
        let [branch, tag] = ["heads", "tags"].map(|kind| format!("refs/{kind}/{resource}"));
        let elsewhere =
            [format!("refs/remotes/*/{resource}"), format!("refs/fence/*/heads/{resource}")];
        let list =
            ["for-each-ref", "--format=%(refname)", &branch, &tag, &elsewhere[0], &elsewhere[1]];
        let found = tree.output(&list)?;
        let is_branch = |line: &str| {
            line == branch || line.starts_with("refs/remotes/") || line.starts_with("refs/fence/")
        };
        if found.lines().any(is_branch)
            || tree.current_branch()?.is_some_and(|it| it.as_str() == branch)
        {
            return Ok(Resource::from_ref(branch.as_bytes()));
        }
        let is_tag = found.lines().any(|line| line == tag);
        Ok(if is_tag { Resource::from_ref(tag.as_bytes()) } else { resource })
    }

    /// A server's advice names paths from the top. So where a name means one file here and another
    /// there, and the other has work to push, it stands for both.
    pub fn resources(&self, names: &[String]) -> anyhow::Result<Vec<Resource>> {
        let mut resources: Vec<Resource> = Vec::new();
        for name in names {
            let resource = self.resource(name)?;
            if let Ok(at_the_top) = parse(name)
                && !name.starts_with(['/', '.', ':'])
                && at_the_top != resource
                && self.is_in_the_tree(&at_the_top)
                && self.tree.has_unpushed(&["HEAD"], std::slice::from_ref(&at_the_top))?
            {
                resources.push(at_the_top);
            }
            resources.push(resource);
        }
        Ok(resources)
    }

    pub fn is_in_the_tree(&self, resource: &Resource) -> bool {
        self.tree.top.join(unspelt(resource.as_str())).exists()
    }

    /// Words that stand for `resources` in a command, typed where this one was.
    pub fn spelling(&self, resources: &[Resource]) -> String {
        let word = |resource: Resource| {
            let name = resource.as_str();
            let is_plain =
                !name.starts_with('-') && self.resource(name).is_ok_and(|it| it == resource);
            shell_word(format!("{}{name}", if is_plain { "" } else { FROM_THE_TOP }).as_bytes())
        };
        Vec::from_iter(folded(resources.to_vec()).into_iter().map(word)).join(" ")
    }
}
