//! An index from resources to whoever has or wants them, which finds overlaps without a scan.

use std::collections::BTreeSet;

use fence_common::{Resource, Scope};

/// Keys are `scope NUL resource`, so everything beneath a resource is one range.
#[derive(Debug, Default)]
pub struct Claims(BTreeSet<(String, u64)>);

fn key(scope: &Scope, name: &str) -> String {
    [scope.as_str(), "\0", name].concat()
}

impl Claims {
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
        let above = resource.lineage().flat_map(move |name| {
            let key = key(scope, name);
            self.0.range((key.clone(), 0)..=(key, u64::MAX))
        });
        // `0` is the character after `/`.
        let own = key(scope, resource.as_str());
        let beneath = self.0.range((format!("{own}/"), 0)..(format!("{own}0"), 0));
        above.chain(beneath).map(|(_, owner)| *owner)
    }
}
