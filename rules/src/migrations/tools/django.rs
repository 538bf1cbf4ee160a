//! Django: each module of an app's folder has a class `Migration`, which lists its `dependencies`.
//!
//! An id is the module's path. Each app has one leaf, and all apps together must have no cycle and no
//! missing dependency.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use gix::bstr::ByteSlice;

use crate::migrations::discover::{Sample, shared_segments};
use crate::migrations::folder::{Folder, Reach};
use crate::migrations::python::{self, Assigned, Scope, Value};
use crate::migrations::sequence::{Link, Migration, Node, Trouble, last_segment, parent_of};

/// The labels of Django's own apps. A folder of such a name must have been given another label.
const CONTRIB: [&str; 7] =
    ["admin", "auth", "contenttypes", "flatpages", "redirects", "sessions", "sites"];
const NO_CLASS: &str = "has no class Migration";

/// An app's label, and the name of one of its migrations.
type Pair = (String, Link);

struct Class {
    dependencies: Vec<Pair>,
    run_before: Vec<Pair>,
    replaces: Vec<Pair>,
    /// Just inside the bracket of `dependencies`.
    opening: Option<usize>,
    oddity: Option<&'static str>,
}

struct Module {
    name: String,
    class: Rc<Result<Class, String>>,
}

struct App<'a> {
    folder: &'a Folder<'a>,
    label: String,
    /// The folder above it that has `manage.py`.
    project: Option<&'a str>,
    modules: Vec<Rc<Module>>,
}

fn pairs(name: &str, value: Option<Value>) -> Result<Vec<Pair>, String> {
    let computed = || format!("does not spell out its {name}");
    let items = match value {
        None => Vec::new(),
        Some(Value::List(items, _)) => items,
        Some(_) => return Err(computed()),
    };
    let mut pairs: Vec<Pair> = Vec::new();
    for item in items {
        match item {
            // This is the first migration of some app, so it never moves a leaf.
            Value::Call(function) if function == "swappable_dependency" => {}
            Value::List(pair, _) => match <[Value; 2]>::try_from(pair) {
                Ok([Value::Text(label, _), Value::Text(id, at)]) => {
                    pairs.push((label, Link { id, at }))
                }
                // Whichever app it is, its first or latest migration is there.
                Ok([_, Value::Text(id, _)]) if id.starts_with("__") => {}
                _ => return Err(computed()),
            },
            _ => return Err(computed()),
        }
    }
    Ok(pairs)
}

fn parse(text: &[u8]) -> Result<Class, String> {
    let names = ["dependencies", "run_before", "replaces"];
    let Assigned { values: [dependencies, run_before, replaces], bases } =
        python::read(text, Scope::Class(Some("Migration")), names)?;
    let bases = bases.ok_or(if text.contains_str("import") && text.contains_str("Migration") {
        "may import its class Migration"
    } else {
        NO_CLASS
    })?;
    let is_a_list =
        |item: &Value| matches!(item, Value::List(_, at) if text[..*at].ends_with(b"["));
    let has_a_list =
        matches!(&dependencies, Some(Value::List(items, _)) if items.iter().any(is_a_list));
    let opening = match dependencies {
        Some(Value::List(_, opening)) => Some(opening),
        None if !bases.ends_with("migrations.Migration") => {
            return Err("may inherit its dependencies".into());
        }
        _ => None,
    };
    Ok(Class {
        dependencies: pairs(names[0], dependencies)?,
        run_before: pairs(names[1], run_before)?,
        replaces: pairs(names[2], replaces)?,
        opening,
        oddity: has_a_list
            .then_some("has a dependency that is a list, and Django takes only tuples"),
    })
}

/// What `apps.py` gives.
struct Label(Option<String>);

fn parse_label(text: &[u8]) -> Result<Label, String> {
    Ok(Label(match python::read(text, Scope::Class(None), ["label"])?.values {
        [Some(Value::Text(label, _))] => Some(label),
        _ => None,
    }))
}

/// The name of the module in a file, unless Django passes that over.
fn module_in(file: &str) -> Option<&str> {
    file.strip_suffix(".py").filter(|name| !name.starts_with(['_', '~']) && !name.contains('.'))
}

impl<'a> App<'a> {
    fn read(folder: &'a Folder<'a>) -> anyhow::Result<Self> {
        let mut modules = folder.each(Reach::Top, "", |file, entry| {
            let Some(name) = module_in(file) else { return Ok(None) };
            Ok(Some(Module { name: name.to_owned(), class: folder.parsed(entry, parse)? }))
        })?;
        // Many a folder of this name is not Django's.
        let is_one =
            |it: &Rc<Module>| it.class.is_ok() || it.name.starts_with(|c: char| c.is_ascii_digit());
        if !modules.iter().any(is_one) {
            modules.clear();
        }
        let (mut above, mut project) = (folder.stored_at.as_str(), None::<&str>);
        while !above.is_empty() && project.is_none() {
            above = parent_of(above);
            project = folder.elsewhere(&format!("{above}/manage.py"))?.map(|_| above);
        }
        let mut app = Self { folder, label: String::new(), project, modules };
        app.label = app.find_label()?;
        Ok(app)
    }

    /// It is what `apps.py` says, or else the name of the app's folder. But settings can give an app
    /// another label and its migrations another place. Then it is what they call each other by.
    fn find_label(&self) -> anyhow::Result<String> {
        let home = parent_of(&self.folder.stored_at);
        let mut label = last_segment(home).to_owned();
        if let Some(file) = self.folder.elsewhere(&format!("{home}/apps.py"))?
            && let Ok(Label(Some(given))) = &*self.folder.parsed(file, parse_label)?
        {
            label.clone_from(given);
        }
        let named = || {
            let classes =
                self.modules.iter().flat_map(|it| Some((&it.name, (*it.class).as_ref().ok()?)));
            classes.flat_map(|(name, class)| {
                class.dependencies.iter().chain(&class.replaces).map(move |pair| (name, pair))
            })
        };
        if named().any(|(_, (its, _))| *its == label) {
            return Ok(label);
        }
        let names: HashSet<&String> = self.modules.iter().map(|module| &module.name).collect();
        let mut votes: BTreeMap<&String, usize> = BTreeMap::new();
        for (name, (other, link)) in named() {
            if names.contains(&link.id) && link.id != *name && !CONTRIB.contains(&other.as_str()) {
                *votes.entry(other).or_default() += 1;
            }
        }
        if let Some((other, _)) = votes.into_iter().max_by_key(|(_, votes)| *votes)
            && self.folder.elsewhere(&format!("{}/{other}/migrations", parent_of(home)))?.is_none()
        {
            label.clone_from(other);
        }
        Ok(label)
    }

    /// The folder of the nearest app with this label, unless that belongs to another project.
    fn folder_of<'b>(&'b self, label: &str, apps: &'b [App<'_>]) -> Option<&'b Folder<'b>> {
        if label == self.label {
            return Some(self.folder);
        }
        let shared = |app: &&App<'_>| shared_segments(&app.folder.path, &self.folder.path);
        let is_at_hand =
            |app: &App<'_>| app.project.zip(self.project).is_none_or(|(its, ours)| its == ours);
        let having = apps.iter().filter(|app| app.label == label && is_at_hand(app));
        having.max_by_key(shared).map(|app| app.folder)
    }

    fn oddity(&self, class: &Class, is_a_package: bool) -> Option<&'static str> {
        let is_own_latest = |(label, link): &Pair| *label == self.label && link.id == "__latest__";
        if !is_a_package {
            Some("lies in a folder with no __init__.py, which Django skips")
        } else if class.dependencies.iter().any(is_own_latest) {
            Some("depends on its own app's __latest__, which Django does not allow")
        } else {
            class.oddity
        }
    }

    fn node(&self, name: &str, class: &Class, apps: &[App<'_>]) -> Node {
        let mut node = Node { id: Link::to(&self.folder.path_of(name)), ..Node::default() };
        let locate = |(label, link): &Pair| {
            let id = self.folder_of(label, apps)?.path_of(&link.id);
            Some(Link { id, at: link.at.clone() })
        };
        let kinds = [
            (&class.dependencies, &mut node.parents, &mut node.needs),
            (&class.run_before, &mut node.children, &mut node.needed_by),
        ];
        for (pairs, own, foreign) in kinds {
            // `__first__` and `__latest__` name no migration.
            for pair in pairs.iter().filter(|(_, link)| !link.id.starts_with("__")) {
                if pair.0 == self.label {
                    own.extend(locate(pair));
                } else if !CONTRIB.contains(&pair.0.as_str()) {
                    foreign.extend(locate(pair));
                    node.reaches_out = true;
                }
            }
        }
        let is_own = |pair: &&Pair| pair.0 == self.label;
        node.replaces =
            class.replaces.iter().filter(is_own).filter_map(locate).map(|it| it.id).collect();
        if let (true, Some(at)) = (node.parents.is_empty(), class.opening) {
            node.vacancy = Some((at..at, format!("({:?}, \"", self.label), "\"), "));
        }
        node
    }
}

pub(super) fn read(folders: &[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>> {
    let apps: Vec<App<'_>> = folders.iter().map(App::read).collect::<anyhow::Result<_>>()?;
    let labels = format!(
        "{:?}",
        Vec::from_iter(apps.iter().map(|app| (&app.label, &app.folder.path, app.project)))
    );
    let mut migrations: Vec<Rc<Migration>> = Vec::new();
    for app in apps.iter().filter(|app| !app.modules.is_empty()) {
        let (folder, line): (_, Rc<str>) = (app.folder, app.folder.path.as_str().into());
        let is_a_package = folder.find(None, "__init__.py")?.is_some();
        migrations.extend(folder.each(
            Reach::Top,
            &format!("{is_a_package} {labels}"),
            |file, entry| {
                let Some(name) = module_in(file) else { return Ok(None) };
                let (node, trouble) = match &*folder.parsed(entry, parse)? {
                    Ok(class) => (
                        Some(app.node(name, class, &apps)),
                        app.oddity(class, is_a_package).map(Trouble::Odd),
                    ),
                    Err(why) if why == NO_CLASS => (None, Some(Trouble::Odd(NO_CLASS))),
                    Err(why) => {
                        let node = Node { id: Link::to(&folder.path_of(name)), ..Node::default() };
                        (Some(node), Some(Trouble::Unread(why.clone())))
                    }
                };
                let (path, content, line) =
                    (folder.path_of(file), Some(entry.id), Some(Rc::clone(&line)));
                Ok(Some(Migration { path, content, line, node, trouble, ..Migration::default() }))
            },
        )?);
    }
    Ok(migrations)
}

pub(super) fn recognises(sample: &Sample<'_>) -> bool {
    let is_new = last_segment(sample.path) == "migrations"
        && sample.names.iter().all(|name| *name == "__init__.py")
        && (sample.has_beside("apps.py") || sample.nearby_has("manage.py"));
    is_new || (sample.says(".py", "class migration(") && sample.says(".py", "migrations"))
}
