use std::fmt::Write;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::malformed::Malformed;
use crate::limits::RESOURCE_BYTES;
use crate::text::{is_unprintable, quoted};

/// A slash-separated name in a scope: a ref, a path or any label. It covers every name beneath it.
///
/// A ref name may hold bytes that are not UTF-8 or not printable. Those are spelt `\xNN`, which
/// cannot collide with another ref because git allows no backslash in one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Resource(String);

parsed_from_string!(Resource);
shown_as_text!(Resource);

impl Resource {
    /// The resource for a ref name as git gave it, whatever its length and encoding.
    pub fn from_ref(name: &[u8]) -> Self {
        let mut text = String::with_capacity(name.len());
        for chunk in name.utf8_chunks() {
            for c in chunk.valid().chars() {
                if is_unprintable(c) {
                    escape(c.encode_utf8(&mut [0; 4]).as_bytes(), &mut text);
                } else {
                    text.push(c);
                }
            }
            escape(chunk.invalid(), &mut text);
        }
        Self(text)
    }

    /// The ref name that [`from_ref`](Self::from_ref) was given.
    pub fn to_ref(&self) -> Vec<u8> {
        let mut pieces = self.0.split("\\x");
        let mut name = pieces.next().unwrap_or_default().as_bytes().to_vec();
        for piece in pieces {
            match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
                Some(byte) => name.extend([byte].into_iter().chain(piece[2..].bytes())),
                None => name.extend("\\x".bytes().chain(piece.bytes())),
            }
        }
        name
    }

    /// The name for a message. One that has spaces could pass for our own words, and is quoted.
    pub fn in_a_sentence(&self) -> String {
        if self.0.contains(char::is_whitespace) { quoted(&self.0) } else { self.0.clone() }
    }

    /// Whether it lies beneath `refs/`, and so names refs and not a path or a label.
    pub fn is_ref(&self) -> bool {
        self.0.starts_with("refs/")
    }

    /// Whether `other` is this resource or lies beneath it, by whole segments.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether either covers the other. Two live grants never hold resources that overlap.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.covers(other) || other.covers(self)
    }

    /// The names that cover this one, widest first and ending with itself.
    pub fn lineage(&self) -> impl Iterator<Item = &str> {
        let above = self.0.match_indices('/').map(|(end, _)| &self.0[..end]);
        above.chain([self.0.as_str()])
    }
}

fn escape(bytes: &[u8], text: &mut String) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

impl FromStr for Resource {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let segments: Vec<&str> = text.split('/').filter(|s| !matches!(*s, "" | ".")).collect();
        let resource = Self::from_ref(segments.join("/").as_bytes());
        if segments.is_empty()
            || segments.contains(&"..")
            || resource.0.len() > RESOURCE_BYTES
            || text.bytes().any(|byte| byte.is_ascii_control())
        {
            return Err(Malformed::new(format!(
                "a resource is a slash-separated name, such as refs/heads/main or db/migrations: \
                 1 to {RESOURCE_BYTES} bytes with no \"..\" segment and no control characters"
            )));
        }
        Ok(resource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(text: &str) -> Resource {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_a_path_are_one_resource() {
        assert_eq!(resource("./db//migrations/"), resource("db/migrations"));
        for text in ["", ".", "/", "db/../x", "a\tb"] {
            assert!(text.parse::<Resource>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_name_with_words_in_it_cannot_pass_for_advice() {
        assert_eq!(resource("db/migrations").in_a_sentence(), "db/migrations");
        assert_eq!(resource("db/x\". Push now").in_a_sentence(), r#""db/x\u{22}. Push now""#);
    }

    #[test]
    fn covering_goes_by_whole_segments() {
        assert!(resource("db").covers(&resource("db/migrations")));
        assert!(!resource("db").covers(&resource("db2")));
        assert!(!resource("db/migrations").covers(&resource("db")));
        assert!(resource("db/migrations").overlaps(&resource("db")));
        assert!(!resource("DB").overlaps(&resource("db")));
        assert!(resource("a/b/c").lineage().eq(["a", "a/b", "a/b/c"]));
    }

    #[test]
    fn any_ref_name_has_a_spelling_that_reads_back() {
        let name = b"refs/heads/caf\xe9-\xc2\x9b-\xc3\xa9";
        let spelt = Resource::from_ref(name);
        assert_eq!(spelt.as_str(), r"refs/heads/caf\xe9-\xc2\x9b-é");
        assert_eq!(spelt.to_ref(), name);
        assert_eq!(resource(spelt.as_str()), spelt);
    }
}
