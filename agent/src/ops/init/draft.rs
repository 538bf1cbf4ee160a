//! The rules file while it is being edited. Its comments and its layout stay.

use anyhow::Context;
use fence_rules::migrations::{Order, Paths, Rule};
use fence_rules::patterns::PathPattern;
use serde_json::{Value, json};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, value};

pub struct Draft {
    pub document: DocumentMut,
    /// One for each change.
    pub lines: Vec<String>,
    pub added: Vec<Value>,
    pub removed: Vec<Value>,
}

fn list(patterns: &[PathPattern]) -> Array {
    patterns.iter().map(ToString::to_string).collect()
}

impl Draft {
    pub fn of(text: &str) -> anyhow::Result<Self> {
        let (lines, added, removed) = Default::default();
        Ok(Self { document: text.parse()?, lines, added, removed })
    }

    /// Adds `entry` to the list under `key`.
    pub fn add(&mut self, key: &str, entry: &str) -> anyhow::Result<()> {
        let list = self.document.entry(key).or_insert(value(Array::new()));
        let list = list.as_array_mut().with_context(|| format!("{key} is not a list"))?;
        if list.iter().any(|known| known.as_str() == Some(entry)) {
            return Ok(());
        }
        list.push(entry);
        self.lines.push(format!("  {key:<14} {entry}"));
        self.added.push(json!({"rule": key, "path": entry}));
        Ok(())
    }

    /// Takes it out again, however the file spells it.
    pub fn remove(&mut self, key: &str, pattern: &PathPattern) {
        let Some(list) = self.document.get_mut(key).and_then(Item::as_array_mut) else { return };
        list.retain(|entry| {
            entry.as_str().and_then(|text| text.parse().ok()).as_ref() != Some(pattern)
        });
        if list.is_empty() {
            self.document.remove(key);
        }
        self.lines.push(format!("  {key:<14} no longer has {pattern}"));
        self.removed.push(json!({"rule": key, "path": pattern}));
    }

    pub fn add_migrations(&mut self, rule: &Rule) -> anyhow::Result<()> {
        let names = |patterns: &[PathPattern]| {
            Vec::from_iter(patterns.iter().map(ToString::to_string)).join(", ")
        };
        let (mut table, mut line) =
            (Table::new(), format!("  {:<14} {}", rule.tool, names(rule.patterns())));
        table["tool"] = value(rule.tool.name);
        match &rule.path {
            Paths::Each(pattern) => table["path"] = value(pattern.to_string()),
            Paths::Together(patterns) => {
                table["path"] = value(list(patterns));
                line += ", as one sequence";
            }
        }
        if !rule.except.is_empty() {
            table["except"] = value(list(&rule.except));
            line += &format!(", except {}", names(&rule.except));
        }
        if rule.order == Some(Order::Any) {
            table["order"] = value("any");
            line += ", in any order, as this project's settings allow";
        }
        match self.document.entry("migrations").or_insert(Item::ArrayOfTables(ArrayOfTables::new()))
        {
            Item::ArrayOfTables(tables) => tables.push(table),
            other => other
                .as_array_mut()
                .context("migrations is not a list")?
                .push(table.into_inline_table()),
        }
        self.lines.push(line);
        let added = rule
            .patterns()
            .iter()
            .map(|path| json!({"rule": "migrations", "tool": rule.tool, "path": path}));
        self.added.extend(added);
        Ok(())
    }
}
