//! Each reader's page, followed to the letter from the packages.

use fence_tests::gitea::{APP_INI, Gitea};
use fence_tests::sandbox::{free_port, is_root, tool};
use fence_tests::{Remote, Run, json};

use super::page;
use crate::packages::made;

/// A clone with 41 migrations, and a harness that has been used.
fn project() -> Remote {
    let remote = Remote::plain(&[]);
    remote.clone_as("shop").sh(
        "mkdir -p db/migrations ~/.claude; for n in $(seq -w 0001 0041); do echo $n >db/migrations/${n}_x.up.sql; done
         git add db; git commit -qm Start; git push -q",
    );
    remote
}

/// A PATH with no git-fence but the one that a page installs.
fn bare_path() -> String {
    format!(
        "PATH=$HOME/.local/bin:{}:/usr/local/bin:/usr/bin:/bin",
        tool("packaging/bin").display()
    )
}

#[test]
fn the_laptops_page_works_as_written() {
    let remote = project();
    let prelude = format!(
        "{}; ln -s {} files; cd shop; trap 'git fence down' EXIT",
        bare_path(),
        made::this_release().display()
    );
    page::follow(&remote.sandbox, &prelude, &page::read("laptop.md"), |_| {});
}

#[test]
fn the_teams_page_works_as_written() {
    let (remote, page) = (project(), page::read("team.md"));
    let install = format!("uv tool install --offline {}/*.whl", made::this_release().display());
    // The jobs that follow are run by `agent::check_jobs`.
    let (by_hand, _) = page.split_once("## 3.").unwrap();
    page::follow(
        &remote.sandbox,
        &format!("{}; {install}; cd shop", bare_path()),
        &by_hand.replace("1a2b3c4d5e6f", "…"),
        |_| {},
    );
}

/// In place of `sudo`, it keeps the installer inside the sandbox. The issuer ends with the shell.
const PRELUDE: &str = r#"
sudo() { case $1 in */install.sh) "$@" --prefix "$HOME/prefix" ;; *) "$@" ;; esac; }
trap '[ -n "${finished-}" ] || kill $!' EXIT
PATH=$HOME/prefix/bin:/usr/local/bin:/usr/bin:/bin
"#;

#[test]
fn the_admins_page_and_the_first_incident_work_as_written() {
    let gitea = Gitea::start(&["acme", "bot"]);
    gitea.create_repository("acme", "shop");
    gitea
        .api("acme", "PUT repos/acme/shop/collaborators/bot", &json!({"permission": "write"}))
        .ok();
    let sandbox = &gitea.sandbox;
    let account =
        if is_root() { "nobody".to_owned() } else { sandbox.command("id").arg("-un").run().ok() };
    let settings = [
        ("FORGE", format!("--gitea {}", sandbox.at(APP_INI))),
        ("FORGE_ACCOUNT", account),
        ("SHOP_AS_YOU", gitea.url("acme", "acme/shop")),
        ("SHOP_AS_BOT", gitea.url("bot", "acme/shop")),
        ("ISSUER", format!("127.0.0.1:{}", free_port())),
        ("HOOK_KEY", sandbox.at("etc/hook.key")),
    ];

    let pages = page::read("admin.md") + &page::read("walkthrough.md");
    let (for_the_reader, rest) = pages.split_once("```sh\n").unwrap().1.split_once("```").unwrap();
    let names = for_the_reader.lines().map(|line| line.split('=').next().unwrap());
    assert!(names.eq(settings.iter().map(|(name, _)| *name)));
    page::follow(sandbox, PRELUDE, rest, |shell| {
        _ = shell.current_dir(made::this_release()).envs(settings)
    });
}
