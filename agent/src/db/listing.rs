//! What is applied in a database, for `acquire` and `show`.

use fence_common::text::first_line;
use fence_common::text::quoted;
use fence_common::{Holder, Resource};

use super::applied::Applied;
use super::drivers::{connect, in_time};
use super::other_tools::OtherTool;
use super::url::Url;
use crate::git::outlook;
use crate::git::section::Section;
use crate::session::config::variable;

/// The database in `DATABASE_URL`, if it is fenced for one of `resources`.
pub fn listing(resources: &[Resource]) -> Option<(Section, Option<outlook::Applied>)> {
    if resources.iter().all(Resource::is_ref) {
        return None;
    }
    let url = Url::parse(&variable("DATABASE_URL")?).ok()?;
    let resources = resources.to_vec();
    let (entries, applied) = match in_time(move || entries(&url, &resources)) {
        Ok(found) => found.map(|(entries, applied)| (entries, Some(applied)))?,
        Err(error) => (vec![format!("unknown: {}", first_line(&error))], None),
    };
    Some((Section::listing("Applied in the database".into(), entries), applied))
}

fn entries(
    url: &Url,
    resources: &[Resource],
) -> anyhow::Result<Option<(Vec<String>, outlook::Applied)>> {
    let mut database = connect(url)?;
    let Some(fence) = database.fence()? else { return Ok(None) };
    if !resources.iter().any(|resource| resource.overlaps(&fence.resource)) {
        return Ok(None);
    }
    let tools = database.other_tools()?;
    let mut entries: Vec<String> = tools.iter().flat_map(OtherTool::entries).collect();
    let mut versions: Vec<String> = tools.iter().flat_map(OtherTool::versions).cloned().collect();
    for Applied { version, name, holder, token, at, is_dirty, .. } in database.applied()? {
        versions.push(version.to_string());
        let warning = if is_dirty { " (NOT FINISHED)" } else { "" };
        let holder = quoted(&holder);
        entries.push(format!("{name}, by {holder} with token {token} at {at}{warning}"));
    }
    if let Some((token, holder, at)) = fence.mark {
        let holder = quoted(holder.as_ref().map_or("", Holder::as_str));
        entries.push(format!("(last claimed by {holder} with token {token} at {at})"));
    }
    Ok(Some((entries, outlook::Applied { resource: fence.resource, versions })))
}
