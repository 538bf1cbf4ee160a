//! Reading a migration's number from its name.
//!
//! | Name | Number |
//! |---|---|
//! | `0042_x.up.sql`, `42-x.py` | 42 |
//! | `V1.2__x.sql`, `V1_2__x.sql` | 1.2 |
//! | `20260105120000_x`, `2026-01-05-120000_x` | 20260105120000 |

use std::ops::Range;

use fence_common::Timestamp;
use gix::bstr::{BStr, BString, ByteSlice};

const DATE_DIGITS: usize = 8;
const TIME_DIGITS: usize = 6;

/// A number of any length, in parts. Each part is its count of digits and those digits, without
/// leading zeros, so that numbers compare as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Number(Vec<(usize, Vec<u8>)>);

/// A name that has a number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Migration {
    /// The name of the file or folder.
    pub name: BString,
    /// Its number.
    pub number: Number,
    /// Where the number's groups of digits are in the name.
    groups: Vec<Range<usize>>,
}

/// The groups of digits from `start` on that are joined by one of `separators` each.
fn digit_groups(name: &[u8], mut start: usize, separators: &[u8]) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    loop {
        let end = start + name[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if end == start {
            return groups;
        }
        groups.push(start..end);
        if !name.get(end).is_some_and(|byte| separators.contains(byte)) {
            return groups;
        }
        start = end + 1;
    }
}

fn digits_of(name: &[u8], groups: &[Range<usize>]) -> Vec<u8> {
    groups.iter().flat_map(|group| &name[group.clone()]).copied().collect()
}

fn starts_with_a_date(digits: &[u8]) -> bool {
    digits.len() >= DATE_DIGITS
        && (&b"1970"[..]..&b"2200"[..]).contains(&&digits[..4])
        && (&b"01"[..]..=&b"12"[..]).contains(&&digits[4..6])
}

/// The groups of a name that starts with digits: the first, or a date and the time after it.
fn leading_groups(name: &[u8]) -> Vec<Range<usize>> {
    let mut groups = digit_groups(name, 0, b"-_.:T ");
    // The `2` of `2fa` is part of a word.
    let is_in_a_word = |group: &Range<usize>| {
        name.get(group.end).is_some_and(|byte| byte.is_ascii_alphabetic() && *byte != b'Z')
    };
    if groups.len() > 1 && groups.last().is_some_and(is_in_a_word) {
        groups.pop();
    }
    let lengths: Vec<usize> = groups.iter().map(Range::len).collect();
    let has_a_date = matches!(lengths[..], [4, 2, 2, ..] | [DATE_DIGITS, ..])
        && starts_with_a_date(&digits_of(name, &groups));
    let mut kept: usize = 1;
    while has_a_date
        && kept < lengths.len()
        && lengths[..kept].iter().sum::<usize>() < DATE_DIGITS + TIME_DIGITS
    {
        kept += 1;
    }
    groups.truncate(kept);
    groups
}

/// The groups of Flyway's `V1.2__x` or `V1.sql`.
fn flyway_groups(name: &[u8]) -> Vec<Range<usize>> {
    let groups = digit_groups(name, 1, b"._");
    let rest = &name[groups.last().map_or(0, |group| group.end)..];
    if rest.starts_with(b"__") || rest.eq_ignore_ascii_case(b".sql") { groups } else { Vec::new() }
}

/// `digits` plus one, in at least as many digits.
fn incremented(digits: &[u8]) -> Vec<u8> {
    let nines = digits.iter().rev().take_while(|digit| **digit == b'9').count();
    let mut next = digits[..digits.len() - nines].to_vec();
    match next.last_mut() {
        Some(digit) => *digit += 1,
        None => next.push(b'1'),
    }
    next.extend(std::iter::repeat_n(b'0', nines));
    next
}

/// The digits of a time.
fn digits_at(time: Timestamp) -> Vec<u8> {
    time.to_string().bytes().filter(u8::is_ascii_digit).collect()
}

/// The time after the one that `digits` spell, by the day, the minute or the second that they end in.
fn time_after(digits: &[u8]) -> Option<Timestamp> {
    let seconds: u64 = match digits.len() {
        8 => 24 * 3600,
        12 => 60,
        14 => 1,
        _ => return None,
    };
    let text = format!("{:0<14}", digits.as_bstr());
    let [year, month, day, hour, minute, second] =
        [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(|part| &text[part]);
    let time = Timestamp::parse(&format!("{year}-{month}-{day}T{hour}:{minute}:{second}Z"))?;
    Some(time.plus_ms(1000 * seconds))
}

/// The number after `spelt`, spelt in the same way. After a time that has passed, that is now.
pub(crate) fn number_after(spelt: &[u8], now: Timestamp) -> BString {
    let digits: Vec<u8> = spelt.iter().copied().filter(u8::is_ascii_digit).collect();
    let mut times: Vec<Vec<u8>> = Vec::new();
    if starts_with_a_date(&digits) {
        times.extend([now].into_iter().chain(time_after(&digits)).map(digits_at));
        times.iter_mut().for_each(|time| time.resize(digits.len(), b'0'));
    } else if digits.starts_with(b"1") {
        // Seconds or milliseconds since 1970.
        times.extend([now.0 / 1000, now.0].map(|count| count.to_string().into_bytes()));
    }
    let mut next = spelt.to_vec();
    match times.into_iter().find(|time| time.len() == digits.len() && *time > digits) {
        Some(time) => {
            let places = next.iter_mut().filter(|byte| byte.is_ascii_digit());
            places.zip(time).for_each(|(place, digit)| *place = digit);
        }
        None => {
            let start =
                spelt.len() - spelt.iter().rev().take_while(|it| it.is_ascii_digit()).count();
            next.splice(start.., incremented(&spelt[start..]));
        }
    }
    next.into()
}

impl Number {
    pub(crate) fn parts(&self) -> Vec<(usize, String)> {
        self.0.iter().map(|(length, digits)| (*length, digits.as_bstr().to_string())).collect()
    }
}

impl Migration {
    /// `None` for a name that has no number.
    pub fn named(name: &BStr) -> Option<Self> {
        let is_flyway = name.starts_with(b"V");
        let groups = if is_flyway { flyway_groups(name) } else { leading_groups(name) };
        groups.first()?;
        let part = |groups: &[Range<usize>]| {
            let digits = digits_of(name, groups);
            let significant = digits.trim_start_with(|digit| digit == '0');
            (significant.len(), significant.to_vec())
        };
        let mut parts: Vec<(usize, Vec<u8>)> =
            groups.chunks(if is_flyway { 1 } else { groups.len() }).map(part).collect();
        // To Flyway, 1.0 is 1.
        while parts.pop_if(|(length, _)| *length == 0).is_some() {}
        Some(Self { name: name.to_owned(), number: Number(parts), groups })
    }

    fn number_end(&self) -> usize {
        self.groups.last().map_or(0, |group| group.end)
    }

    /// The number as the name spells it, such as `0042` or `V1.2`.
    pub fn spelt_number(&self) -> &BStr {
        self.name[..self.number_end()].as_bstr()
    }

    /// The name up to the first dot after the number. Names that agree in it are one migration.
    pub fn stem(&self) -> &BStr {
        let end = self.number_end();
        self.name[..self.name[end..].find_byte(b'.').map_or(self.name.len(), |dot| end + dot)]
            .as_bstr()
    }

    /// Whether it only undoes another, which some tools let have a name of its own.
    pub fn is_down(&self) -> bool {
        self.name[self.stem().len()..].to_ascii_lowercase().contains_str(".down.")
    }

    /// Whether the two are different migrations with one number.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.number == other.number
            && self.stem() != other.stem()
            && !self.is_down()
            && !other.is_down()
    }

    /// The number after this one, spelt in the same way. After a past date and time, that is now.
    pub fn next_number(&self, now: Timestamp) -> BString {
        number_after(self.spelt_number(), now)
    }

    /// Its name, with `number` in place of its own.
    pub fn renumbered(&self, number: &BStr) -> BString {
        [number, &self.name[self.number_end()..]].concat().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Migration {
        Migration::named(name.into()).unwrap()
    }

    #[test]
    fn names_conflict_when_only_their_number_agrees() {
        for (one, other) in [
            ("0042_a.up.sql", "42-b.py"),
            ("0042_a.sql", "042_a.sql"),
            ("0042.sql", "0042_b"),
            ("0_a", "000_b"),
            ("V1.2__a.sql", "V1_2__b.sql"),
            ("V1__a.sql", "V1.0__b.sql"),
            ("20260105120000_a", "2026-01-05-120000_b"),
            ("2026_01_05_120000_a.php", "2026-01-05T12:00:00Z_b"),
            ("2026_01_05_120000_2fa.php", "2026_01_05_120000_3_b.php"),
            ("0042_1_a.sql", "0042_2_b.sql"),
            ("99999999999999999999999999_a", "099999999999999999999999999_b"),
        ] {
            assert!(named(one).conflicts_with(&named(other)), "{one} and {other}");
        }
        for (one, other) in [
            ("0042_a.up.sql", "0042_a.down.sql"),
            ("0042_a.up.sql", "0042_b.down.sql"),
            ("0042_a.sql", "0042_a.mysql.sql"),
            ("V1.2__a.sql", "V1.2__a.sql.conf"),
            ("V1.2__a.sql", "V1.20__b.sql"),
            ("V1.2__a.sql", "V12__b.sql"),
            ("2026-01-05-120000_a", "2026-01-05-120001_b"),
            ("2026_01_05_120000_a", "2026_02_05_120000_b"),
            ("2026-01-05_a", "2026-01-06_b"),
            ("20260105_01_a.py", "20260105_02_b.py"),
        ] {
            assert!(!named(one).conflicts_with(&named(other)), "{one} and {other}");
        }
    }

    #[test]
    fn other_names_have_no_number() {
        for name in [
            "",
            "README.md",
            "__init__.py",
            "V",
            "V2rayConfig",
            "R__view.sql",
            "U1__a.sql",
            ".keep",
        ] {
            assert_eq!(Migration::named(name.into()), None, "{name}");
        }
    }

    #[test]
    fn the_next_number_is_higher_and_spelt_alike() {
        let now = Timestamp::parse("2026-12-25T10:11:56Z").unwrap();
        for (name, next) in [
            ("0042_a.up.sql", "0043"),
            ("099-a", "100"),
            ("9_a", "10"),
            ("V1_9__a.sql", "V1_10"),
            ("20260105120000_a", "20261225101156"),
            ("2026-01-05-120000_a", "2026-12-25-101156"),
            ("20270105120000_a", "20270105120001"),
            ("20270105125959_a", "20270105130000"),
            ("2027-12-31-235959_a", "2028-01-01-000000"),
            ("20270131_a", "20270201"),
            ("1700000000_a", "1798193516"),
            ("1700000000000-a", "1798193516000"),
        ] {
            let migration = named(name);
            assert_eq!(migration.next_number(now), next);
            let renamed = Migration::named(migration.renumbered(next.into()).as_bstr()).unwrap();
            assert!(renamed.number > migration.number, "{name}");
        }
    }
}
