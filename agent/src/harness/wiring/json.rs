//! Edits a JSON file of someone else's. All that an edit leaves alone keeps its layout and its comments.

use anyhow::Context;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// For a file whose harness takes no comments.
pub fn plain_json(text: &str) -> anyhow::Result<&str> {
    let bare = text.trim_start_matches('\u{feff}').trim();
    if !bare.is_empty() {
        serde_json::from_str::<Value>(bare).context("it must be plain JSON, with no comments")?;
    }
    Ok(text)
}

/// Gives the file's new text, which is empty if nothing is left.
pub fn edit_root(
    text: &str,
    change: impl FnOnce(&mut Object) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let bare = text.trim_start_matches('\u{feff}');
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let file = CstRootNode::parse(bare, &options).context("it is not JSON")?;
    let before = file.to_serde_value().unwrap_or(json!({}));
    let before = before.as_object().context("it must be a JSON object")?;
    let mut after = before.clone();
    change(&mut after)?;
    if after == *before {
        return Ok(text.to_owned());
    } else if bare.trim().is_empty() {
        return Ok(format!("{:#}\n", Value::Object(after)));
    }
    make_object(&file.object_value_or_set(), &after);
    let new = file.to_string();
    Ok(if new.split_whitespace().collect::<String>() == "{}" {
        String::new()
    } else {
        text[..text.len() - bare.len()].to_owned() + &new
    })
}

/// Changes the object under `key`, which is there only while it has something in it.
pub fn section(
    root: &mut Object,
    key: &str,
    change: impl FnOnce(&mut Object) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let was_empty = root.get(key) == Some(&json!({}));
    let section = root.entry(key).or_insert(json!({})).as_object_mut();
    let section = section.with_context(|| format!("`{key}` must be an object"))?;
    change(section)?;
    if section.is_empty() && !was_empty {
        root.shift_remove(key);
    }
    Ok(())
}

pub fn edit_json(
    text: &str,
    key: &str,
    change: impl FnOnce(&mut Object) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    edit_root(text, |root| section(root, key, change))
}

fn make_object(object: &CstObject, wanted: &Object) {
    for property in object.properties() {
        if property.decoded_name().is_none_or(|name| !wanted.contains_key(&name)) {
            property.remove();
        }
    }
    for (name, value) in wanted {
        // Of two with one name, a reader takes the last.
        let is_it = |property: &_| {
            jsonc_parser::cst::CstObjectProp::decoded_name(property).as_ref() == Some(name)
        };
        let Some(property) = object.properties().into_iter().rfind(is_it) else {
            object.append(name, input(value));
            continue;
        };
        match (value, property.object_value(), property.array_value()) {
            (Value::Object(wanted), Some(object), _) => make_object(&object, wanted),
            (Value::Array(wanted), _, Some(array)) => make_array(&array, wanted),
            _ if property.value().and_then(|there| there.to_serde_value()).as_ref()
                == Some(value) => {}
            _ => property.set_value(input(value)),
        }
    }
}

/// An element that changes is taken out, and put in again.
fn make_array(array: &CstArray, wanted: &[Value]) {
    let mut kept: Vec<usize> = Vec::new();
    for element in array.elements() {
        let (value, from) = (element.to_serde_value(), kept.last().map_or(0, |last| last + 1));
        match (from..wanted.len()).find(|at| Some(&wanted[*at]) == value.as_ref()) {
            Some(at) => kept.push(at),
            None => element.remove(),
        }
    }
    for (at, value) in wanted.iter().enumerate().filter(|(at, _)| !kept.contains(at)) {
        array.insert(at, input(value));
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}
