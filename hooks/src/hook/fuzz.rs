//! Seeded random input for the hook's parsers. None may panic, and what they accept must be sound.

use fence_common::Resource;

use super::note::{Draft, Notes, RefNote};
use super::process::ProcessKey;
use super::{input, options};
use crate::state::State;

fn jumbles(pieces: &[&[u8]]) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..20_000).map(move |_| {
        (0..random.usize(..9)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect()
    })
}

#[test]
fn push_options_never_show_a_proof_and_give_only_the_token_that_was_written() {
    const PROOF: &str = "0123456789abcdef0123456789abcdef";
    let pieces: [&[u8]; 11] = [
        b"fence",
        b"Fence",
        b"-proof",
        b"-discard",
        b"=",
        b" ",
        b"-o",
        b"7",
        b"\xff",
        "İ".as_bytes(),
        PROOF.as_bytes(),
    ];
    for option in jumbles(&pieces).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()) {
        match options::parse([option.clone()].into_iter()) {
            Ok(parsed) => assert!(
                parsed.token.is_none_or(|token| option == format!("fence={token}")),
                "{option}"
            ),
            Err(refusal) => assert!(!refusal.to_string().contains(&PROOF[10..]), "{refusal}"),
        }
    }
}

#[test]
fn hook_input_gives_only_refs_with_ids_of_one_kind() {
    let (sha1, sha256) = (format!("{} ", "a".repeat(40)), format!("{} ", "b".repeat(64)));
    let pieces: [&[u8]; 9] = [
        sha1.as_bytes(),
        sha1.as_bytes(),
        sha256.as_bytes(),
        b"refs/x",
        b"HEAD",
        b"ref:",
        b" ",
        b"\n",
        b"\xff",
    ];
    let parsed: Vec<_> = jumbles(&pieces)
        .filter_map(|raw| input::parse(&raw).ok())
        .filter(|input| !input.updates.is_empty())
        .collect();
    assert!(parsed.len() > 10);
    for input in parsed {
        assert!(
            input.updates.iter().all(|update| update.name.is_ref()
                && update.new.is_some_and(|id| id.kind() == input.hash))
        );
    }
}

#[test]
fn a_note_reads_back_and_a_cut_or_garbled_one_does_not_panic() {
    let temp = tempfile::tempdir().unwrap();
    let notes = Notes::of(&State::at(temp.path().to_owned()), ProcessKey::own().unwrap());
    let name = |n: usize| Resource::from_ref(format!("refs/{n}").as_bytes());
    let refs: Vec<_> = (0..9)
        .map(|n| (name(n), RefNote { paths: (0..=n).collect(), ..RefNote::default() }))
        .collect();
    notes.write(Draft { refs: refs.clone(), ..Draft::default() }).unwrap();
    let note = notes.read().unwrap().unwrap();
    assert!(refs.iter().all(|(name, about)| note.about(name).unwrap() == *about));
    assert_eq!(note.about(&name(99)).unwrap(), RefNote::default());

    let whole = std::fs::read(notes.file("note")).unwrap();
    for index in 0..whole.len() {
        std::fs::write(notes.file("note"), &whole[..index]).unwrap();
        assert!(notes.read().is_err());
        std::fs::write(notes.file("note"), [&whole[..index], b"9", &whole[index + 1..]].concat())
            .unwrap();
        let _ = notes.read().map(|note| note.map(|note| note.about(&name(3))));
    }
}
