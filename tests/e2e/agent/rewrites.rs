//! Which rewrites of someone else's commits provably keep their content. B has written each branch,
//! and A takes it over.

use super::scene::Scene;

const REBASE: &str = "git rebase -q origin/main";
const SQUASH: &str =
    "git reset -q --soft $(git merge-base HEAD origin/main); git commit -qm Squashed";
const ALL_GONE: &str = "git reset -q --hard origin/main; put other A";

/// Each case is what B does on the branch, what a person then does on `main`, and A's rewrite.
fn play(cases: &[(&str, &str, &str)], check: impl Fn(&Scene, &str)) {
    for (written, on_main, rewrite) in cases {
        let scene = Scene::new("version = 1", false);
        scene.b(&format!("{written}; git push -q origin b")).ok();
        scene.person(&format!("on main; {on_main}; put README Person; git push -q origin main"));
        scene.a(&format!("on b b; {rewrite}")).ok();
        println!("{written} | {on_main} | {rewrite}");
        check(&scene, "send");
    }
}

#[test]
fn these_lose_nothing() {
    let two = "change list 5 five; put new B";
    let braces = "printf 'f {\\n}\\ng {\\n}\\n' >>list; git commit -qam Two; sed -i '/^g {/,+1d' list; put list end";
    let updated = "change list 5 five; git checkout -q --detach origin/main; change list 9 nine; git push -q origin HEAD:main
        git checkout -q b; git merge -q origin/main >/dev/null";
    let cases = [
        (two, "true", SQUASH),
        (two, "change list 7 seven", REBASE),
        (two, "git mv list numbers", REBASE),
        (two, "true", &format!("{SQUASH}; change list five FIVE")),
        (
            two,
            "true",
            "git reset -q --soft HEAD~2; git reset -q; git add new; git commit -qm One; git commit -qam Two",
        ),
        ("printf 'a\\0b' >image; git add .; git commit -qm Image", "true", REBASE),
        ("change list 5 five", "true", "sed -i s/^6$/six/ list; git commit -qa --amend --no-edit"),
        (
            "put db/0042_b.sql B",
            "true",
            "git mv db/0042_b.sql db/0043_b.sql; git commit -q --amend --no-edit",
        ),
        (
            "put list B",
            "put list Person",
            "git rebase origin/main >/dev/null 2>&1 || sed -i '/^[<=>]/d' list; git add .; git rebase --continue",
        ),
        ("change list 5 five; git revert --no-edit HEAD >/dev/null", "true", ALL_GONE),
        ("sed -i '2{h;d};4G' list; git commit -qam Moved", "change list 15 fifteen", REBASE),
        (braces, "sed -i '1i h {\\n}' list", &format!("{SQUASH}; {REBASE}")),
        (updated, "true", REBASE),
        ("git commit -q --allow-empty -m Note", "true", REBASE),
    ];
    play(&cases, |scene, push| scene.a_lands(push, "b"));
}

#[test]
fn these_would() {
    let reverted = "change list 5 five; git revert --no-edit HEAD >/dev/null";
    let drop_the_last = format!("git reset -q --hard HEAD~; {REBASE}");
    let hand_fix = "git checkout -qb side; put side B; git checkout -q b; put one B
        git merge -q --no-commit side 2>/dev/null; put list Fix";
    let cases = [
        ("change list 5 five; put new B", "true", drop_the_last.as_str()),
        (
            "printf 'a\\0b' >image; git add .; git commit -qm Image",
            "true",
            "printf 'a\\0c' >image; git commit -qa --amend --no-edit",
        ),
        (hand_fix, "true", REBASE),
        (reverted, "true", "git reset -q --hard HEAD~"),
        (reverted, "true", &drop_the_last),
        (
            "put list x; change list x y; git revert --no-edit HEAD >/dev/null",
            "true",
            &drop_the_last,
        ),
        (
            "change list 5 five",
            "change list 5 FIVE",
            "git rebase -q -X ours origin/main 2>/dev/null",
        ),
        (
            "put list B",
            "true",
            "git config merge.ours.driver true; git reset -q --hard origin/main; put .gitattributes 'list merge=ours'",
        ),
        ("sed -i '2{h;d};4G' list; git commit -qam Moved", "true", ALL_GONE),
        ("chmod +x list; git commit -qam Program", "true", ALL_GONE),
        ("git rm -q list; git commit -qm Removed", "true", ALL_GONE),
        ("sed -i /^5$/d list; git commit -qam Fewer", "git mv list numbers", ALL_GONE),
        ("put list 5", "true", ALL_GONE),
        (
            "put new B",
            "true",
            &format!("git mv new renamed; git commit -qm Renamed; send; {ALL_GONE}"),
        ),
        ("git commit -q --allow-empty -m Note", "true", ALL_GONE),
    ];
    play(&cases, |scene, push| scene.a_gets(push, "FENCED"));
}

#[test]
fn a_restack_passes_after_its_parent_was_squashed_even_if_the_trunk_has_gone_on() {
    for afterwards in ["true", "change list FIVE 5ive; git push -q origin main"] {
        for scene in super::scene::everywhere(1) {
            scene.b("change list 5 five; change list five FIVE; git push -q origin b:refs/heads/parent; put child B; send").ok();
            scene.person(&format!("squash parent; {afterwards}"));
            scene.a_lands("on b b; git rebase -q --onto origin/main origin/parent; send", "b");
        }
    }
}
