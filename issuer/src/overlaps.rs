//! An index from resources to whoever has or wants them, which finds overlaps without a scan.

use std::collections::BTreeSet;

use fence_common::{Resource, Scope};

/// Keys are `scope NUL resource`, so everything beneath a resource is one range.
#[derive(Debug, Default)]
pub struct OverlapIndex(BTreeSet<(String, u64)>);

fn key(scope: &Scope, name: &str) -> String {
    [scope.as_str(), "\0", name].concat()
}

impl OverlapIndex {
    pub fn add(&mut self, scope: &Scope, resources: &[Resource], owner: u64) {
        self.0.extend(resources.iter().map(|resource| (key(scope, resource.as_str()), owner)));
    }

    pub fn remove(&mut self, scope: &Scope, resources: &[Resource], owner: u64) {
        for resource in resources {
            self.0.remove(&(key(scope, resource.as_str()), owner));
        }
    }

    /// The owners of `resource`, of the names above it and of those beneath it.
    pub fn overlapping<'a>(
        &'a self,
        scope: &'a Scope,
        resource: &'a Resource,
    ) -> impl Iterator<Item = u64> {
        // Open ranges, since a second bound costs a second search.
        let exact = resource.lineage().flat_map(move |name| {
            let start = (key(scope, name), 0);
            self.0.range(&start..).take_while(move |(key, _)| *key == start.0)
        });
        let start = (key(scope, resource.as_str()) + "/", 0);
        let beneath = self.0.range(&start..).take_while(move |(key, _)| key.starts_with(&start.0));
        exact.chain(beneath).map(|(_, owner)| *owner)
    }
}
