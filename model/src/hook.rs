//! Calls the real rules in the order in which the hook does, and remembers their answers.

use std::cell::RefCell;
use std::collections::HashMap;

use fence_common::{Code, Refusal, Resource, Timestamp, Token, marks};
use fence_rules::repo::{self, ObjectFolders, Refs, Repository};
use fence_rules::tokens::{self, Claim, Write};
use fence_rules::{HashKind, ObjectId, Push, Pusher, Rules};

use crate::commits::{Author, Commits, NOW, PATH};
use crate::state::{History, Mark, Marks, Name, Note, REFS, Sender, Tips, Update};

const TIME: Timestamp = Timestamp(NOW * 1000);

/// All that pre-receive's verdict depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub default_branch: Name,
    pub tips: Tips,
    pub marks: Marks,
    pub sender: Sender,
    pub updates: Vec<Update>,
}

pub struct Hook {
    rules: Rules,
    verdicts: HashMap<Question, Option<Vec<Note>>>,
}

thread_local! {
    /// It is kept for its caches, and cannot pass between threads. Each search has its own thread.
    static REPOSITORY: RefCell<Option<Repository>> = const { RefCell::new(None) };
}

impl Hook {
    pub fn new(rules: Rules) -> Self {
        Self { rules, verdicts: HashMap::new() }
    }

    /// How many different pushes the rules have judged.
    pub fn verdicts(&self) -> usize {
        self.verdicts.len()
    }

    /// A note for each update, or `None` if the push is refused.
    pub fn pre_receive(&mut self, commits: &Commits, question: Question) -> Option<Vec<Note>> {
        let ask = |question: &Question| {
            let repository = open(commits, question);
            let verdict = judge(&self.rules, &repository, commits, question);
            REPOSITORY.set(Some(repository));
            // If the rules could not read the model's objects, every guarantee would seem to hold.
            verdict.inspect_err(|why| assert_ne!(why.code, Code::Unavailable, "{why}")).ok()
        };
        self.verdicts.entry(question).or_insert_with_key(ask).clone()
    }
}

fn open(commits: &Commits, Question { default_branch, tips, .. }: &Question) -> Repository {
    let tip = |name: Name| Some((resource(name), commits.object(tips[name as usize]?)));
    let refs =
        Refs::given(Some(resource(*default_branch)), REFS.into_iter().filter_map(tip).collect());
    if let Some(mut repository) = REPOSITORY.take() {
        repository.refs = refs;
        return repository;
    }
    let objects = commits.folder().to_owned();
    let folders =
        ObjectFolders { quarantine: None, info: objects.join("info"), stored: vec![objects] };
    Repository::new(refs, folders, HashKind::Sha1)
}

fn judge(
    rules: &Rules,
    repository: &Repository,
    commits: &Commits,
    Question { marks, sender, updates, .. }: &Question,
) -> Result<Vec<Note>, Refusal> {
    let real = |update: &Update| repo::Update {
        name: resource(update.name),
        old: update.old.map(|id| commits.object(id)),
        new: update.new.map(|id| commits.object(id)),
    };
    let pusher = Pusher {
        is_agent: false,
        is_exempt: sender.author == Author::Person,
        is_forge_made: sender.author == Author::Forge,
    };
    let claim = claim(*sender);
    let push = Push {
        repository,
        rules,
        reads_rules_file: false,
        updates: &updates.iter().map(real).collect::<Vec<repo::Update>>(),
        proposals: &[],
        pusher,
        has_token: claim.is_some(),
        discards: &[],
        requests_folder: None,
        now: TIME,
    };
    let mut examined = push.examine()?;
    if pusher.needs_tokens() {
        read_marks(marks, &mut examined.writes);
        tokens::judge(&examined.writes, claim.as_ref())?;
        if let Some(claim) = &claim {
            examined.judge_history(claim)?;
        }
    }
    fence_rules::combine(examined.judge_order(pusher)?.refusals)?;
    let note = |change: &fence_rules::RefChange| Note {
        changes_the_path: !change.paths.is_empty(),
        history: change.history.as_ref().map(modelled).unwrap_or_default(),
    };
    Ok(examined.changes.iter().map(note).collect())
}

/// Whether the token still passes the marks, which is what the last hook asks under their lock.
pub fn passes(marks: &Marks, sender: Sender, name: Name, note: Note) -> bool {
    tokens::judge(&writes(marks, name, note), claim(sender).as_ref()).is_ok()
}

pub fn raise(marks: &mut Marks, sender: Sender, name: Name, note: Note) {
    let Some(claim) = claim(sender) else { return };
    for mark in tokens::raised(&writes(marks, name, note), &claim, TIME) {
        let (token, history) = (mark.token.get() as u8, modelled(&mark.history));
        marks[name_of(&mark.resource) as usize] = Some(Mark { token, history });
    }
}

fn writes(marks: &Marks, name: Name, note: Note) -> Vec<Write> {
    let mut writes =
        vec![Write { history: real(note.history), ..Write::new(resource(name), false) }];
    if note.changes_the_path {
        writes.push(Write::new(resource(Name::Path), true));
    }
    read_marks(marks, &mut writes);
    writes
}

fn read_marks(marks: &Marks, writes: &mut [Write]) {
    for write in writes {
        write.mark = marks[name_of(&write.resource) as usize].map(|mark| marks::Mark {
            history: real(mark.history),
            ..marks::Mark::new(write.resource.clone(), token(mark.token), TIME)
        });
    }
}

fn claim(sender: Sender) -> Option<Claim> {
    let granted = sender.granted.map(|names| names.iter().copied().map(resource).collect());
    Some(Claim { token: token(sender.token()?), holder: None, granted })
}

fn token(number: u8) -> Token {
    Token::new(number.into()).unwrap()
}

const RESOURCES: [&str; 4] = ["refs/heads/main", "refs/heads/one", "refs/heads/two", PATH];

fn resource(name: Name) -> Resource {
    Resource::from_ref(RESOURCES[name as usize].as_bytes())
}

fn name_of(resource: &Resource) -> Name {
    let is_it = |name: &Name| RESOURCES[*name as usize] == resource.as_str();
    REFS.into_iter().find(is_it).unwrap_or(Name::Path)
}

fn real(History { tip, base }: History) -> marks::History {
    marks::History { tip: tip.map(|id| id.to_string()), base: base.map(|id| id.to_string()) }
}

fn modelled(history: &marks::History) -> History {
    let id = |hex: &Option<String>| Some(ObjectId::from_hex(hex.as_ref()?.as_bytes()).unwrap());
    History { tip: id(&history.tip), base: id(&history.base) }
}
