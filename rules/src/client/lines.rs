//! What an edit does to a file, in terms that still hold when the file has changed around it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use fence_common::limits::COMPARED_FILE_BYTES;
use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::tree::EntryKind;

use crate::repo::{Entry, Objects};

/// Something that a version of a file has, some number of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Feature {
    Existence,
    Executable,
    /// A line, by its hash.
    Line(u64),
    /// One line stands somewhere above another.
    Order(u64, u64),
    /// Just this content, for what is not compared by lines.
    Whole(ObjectId),
}

/// By how many each feature has grown or shrunk.
pub(super) type Effect = HashMap<Feature, i64>;

/// One version of a file, or its absence.
#[derive(Default)]
pub(super) struct Content {
    entry: Option<Entry>,
    /// For each line, how often it is there and where it first is. Empty unless it is text.
    lines: HashMap<u64, (i64, usize)>,
    is_text: bool,
}

impl Content {
    /// A link, a submodule, and a file that is binary, huge or left out of a partial clone are not text.
    pub fn read(objects: &Objects, entry: Option<Entry>) -> anyhow::Result<Self> {
        let entry = entry.filter(|entry| !entry.is_folder());
        let mut content = Self { entry, ..Self::default() };
        let Some(Entry { kind: EntryKind::Blob | EntryKind::BlobExecutable, id }) = entry else {
            return Ok(content);
        };
        let bytes = if objects.has(id) { objects.blob(id, COMPARED_FILE_BYTES)? } else { None };
        if let Some(text) = bytes.filter(|bytes| !bytes.contains(&0)) {
            content.is_text = true;
            for (place, line) in text.split_str("\n").enumerate() {
                let mut hasher = DefaultHasher::new();
                line.hash(&mut hasher);
                content.lines.entry(hasher.finish()).or_insert((0, place)).0 += 1;
            }
        }
        Ok(content)
    }

    pub fn count(&self, feature: Feature) -> i64 {
        let place = |line: u64| self.lines.get(&line).map(|(_, place)| *place);
        match feature {
            Feature::Line(line) => self.lines.get(&line).map_or(0, |(count, _)| *count),
            Feature::Existence => self.entry.is_some().into(),
            Feature::Executable => {
                self.entry.is_some_and(|entry| entry.kind == EntryKind::BlobExecutable).into()
            }
            Feature::Whole(id) => self.entry.is_some_and(|entry| entry.id == id).into(),
            Feature::Order(upper, lower) => {
                place(upper).zip(place(lower)).is_some_and(|(upper, lower)| upper < lower).into()
            }
        }
    }

    /// What turns this into `after`.
    pub fn effect(&self, after: &Self) -> Effect {
        let lines = self.lines.keys().chain(after.lines.keys()).map(|line| Feature::Line(*line));
        let changed = |feature: Feature| {
            let growth = after.count(feature) - self.count(feature);
            (growth != 0).then_some((feature, growth))
        };
        let mut effect: Effect = lines.chain(self.order_of(after)).filter_map(changed).collect();
        let has_no_lines_to_go_by = effect.is_empty();
        for content in [self, after] {
            if let Some(entry) = content.entry.filter(|_| has_no_lines_to_go_by || !content.is_text)
            {
                effect.extend(changed(Feature::Whole(entry.id)));
            }
        }
        effect.extend([Feature::Existence, Feature::Executable].into_iter().filter_map(changed));
        effect
    }

    /// The order in `after` of the lines that both have just once, by neighbouring pairs.
    fn order_of(&self, after: &Self) -> Vec<Feature> {
        let mut unique: Vec<(usize, u64)> = Vec::new();
        for (line, (count, place)) in &after.lines {
            if *count == 1 && self.count(Feature::Line(*line)) == 1 {
                unique.push((*place, *line));
            }
        }
        unique.sort_unstable();
        unique.windows(2).map(|pair| Feature::Order(pair[0].1, pair[1].1)).collect()
    }

    /// From 0 to 100, how much of the larger of the two is in both.
    pub fn likeness(&self, other: &Self) -> usize {
        if self.entry.map(|entry| entry.id) == other.entry.map(|entry| entry.id) {
            return 100;
        }
        let shared = self.lines.keys().filter(|line| other.lines.contains_key(line)).count();
        100 * shared / self.lines.len().max(other.lines.len()).max(1)
    }
}
