use fence_common::marks::Mark;
use fence_common::{Code, Timestamp, Token};
use gix::ObjectId;

use super::world::{World, rules};
use crate::tokens::{self, Claim, Write};
use crate::{Pusher, Rules};

const AGENT: Pusher = Pusher { is_agent: true, is_exempt: false, is_forge_made: false };

fn claim(token: u64) -> Claim {
    Claim::unchecked(Token::new(token).unwrap())
}

fn paths(world: &World, rules: &Rules, moves: &[(&str, Option<ObjectId>)]) -> Vec<String> {
    world.push(rules, Pusher::default(), moves, |push| {
        push.paths().iter().map(ToString::to_string).collect()
    })
}

#[test]
fn a_mark_refuses_lower_tokens_and_none_and_rises_with_a_higher_one() {
    let mut write = Write::new("db".parse().unwrap(), false);
    assert_eq!(tokens::judge(std::slice::from_ref(&write), None), Ok(()));
    write.mark = Some(Mark::new(write.resource.clone(), claim(34).token, Timestamp(0)));
    let writes = [write];
    let code =
        |claim: Option<&Claim>| tokens::judge(&writes, claim).err().map(|refusal| refusal.code);
    assert_eq!(code(None), Some(Code::NoLease));
    assert_eq!(code(Some(&claim(33))), Some(Code::Fenced));
    assert_eq!(code(Some(&claim(34))), None);
    let elsewhere = Claim { granted: Some(vec!["docs".parse().unwrap()]), ..claim(35) };
    assert_eq!(code(Some(&elsewhere)), Some(Code::NoLease));
    assert!(tokens::raised(&writes, &elsewhere, Timestamp(1)).is_empty());
    assert_eq!(tokens::raised(&writes, &claim(35), Timestamp(1))[0].token.get(), 35);
}

#[test]
fn a_trunk_vouches_only_for_what_it_has_before_and_after_the_push() {
    let (mut world, rules) = (World::new(), rules("guard-history = true"));
    let (start, work) = (world.main(), world.write(world.main(), "a", "1"));
    let later = world.write(work, "b", "1");
    world.set("feat", work);
    let passes = |world: &World, moves: &[(&str, Option<ObjectId>)]| {
        world.push(&rules, Pusher::default(), moves, |mut push| {
            let only_feat =
                Claim { granted: Some(vec!["refs/heads/feat".parse().unwrap()]), ..claim(6) };
            push.judge_history(&only_feat).is_ok()
        })
    };
    assert!(!passes(&world, &[("main", Some(work)), ("feat", None)]));
    world.set("main", work);
    assert!(passes(&world, &[("feat", None)]));
    assert!(passes(&world, &[("main", Some(later)), ("feat", None)]));
    assert!(!passes(&world, &[("main", Some(start)), ("feat", None)]));
    assert!(!passes(&world, &[("main", None), ("feat", None)]));
}

#[test]
fn an_agents_update_is_guarded_if_it_drops_commits() {
    let (mut world, rules) = (World::new(), rules("guard-history = true"));
    let (start, work) = (world.main(), world.write(world.main(), "a", "1"));
    let later = world.write(work, "b", "1");
    world.set("feat", work);
    let is_guarded = |world: &World, pusher: Pusher, new: Option<ObjectId>| {
        world.push(&rules, pusher, &[("feat", new)], |push| push.writes[0].is_guarded())
    };
    assert!(is_guarded(&world, AGENT, Some(start)) && is_guarded(&world, AGENT, None));
    assert!(
        !is_guarded(&world, AGENT, Some(later)) && !is_guarded(&world, Pusher::default(), None)
    );
    let squashed = world.write(start, "a", "1");
    let edited = world.write(squashed, "a", "2");
    world.set("main", edited);
    assert!(!is_guarded(&world, AGENT, None));
}

#[test]
fn each_match_of_a_glob_is_a_path_of_its_own() {
    let (mut world, rules) = (World::new(), rules("guard-path = ['**/a.lock', 'apps/*/db']"));
    let mut tip = world.main();
    for file in ["a.lock", "x/y/a.lock", "x/b.lock", "apps/one/db/1.sql", "apps/one/x/db/1.sql"] {
        tip = world.write(tip, file, "1");
    }
    for branch in ["main", "feat"] {
        assert_eq!(
            paths(&world, &rules, &[(branch, Some(tip))]),
            ["a.lock", "apps/one/db", "x/y/a.lock"]
        );
    }
    world.set("feat", tip);
    let next = world.write(tip, "x/y/a.lock", "2");
    assert_eq!(paths(&world, &rules, &[("feat", Some(next))]), ["x/y/a.lock"]);
    assert_eq!(paths(&world, &rules, &[("feat", None)]).len(), 3);
}

#[test]
fn a_stacked_branch_changes_a_path_only_by_what_it_adds() {
    let (mut world, rules) = (World::new(), rules("guard-path = ['db']\ntrunk = ['release']"));
    let parent = world.write(world.main(), "db/1.sql", "1");
    let (code, more) = (world.write(parent, "code", "1"), world.write(parent, "db/2.sql", "1"));
    assert_eq!(paths(&world, &rules, &[("parent", Some(parent)), ("child", Some(code))]), ["db"]);
    world.set("parent", parent);
    assert_eq!(paths(&world, &rules, &[("child", Some(code))]), [""; 0]);
    assert_eq!(paths(&world, &rules, &[("child", Some(more))]), ["db"]);
    assert_eq!(paths(&world, &rules, &[("release", Some(code))]), ["db"]);
}

#[test]
fn the_rules_file_cannot_loosen_the_servers_rules() {
    let (mut world, server) = (World::new(), rules("guard-history = true\nguard-numbers = ['db']"));
    let file = "version = 1\ntrunk = ['*']\nidle-after = '1s'\nguard-history = false\nguard-path = ['docs']";
    let main = world.write(world.main(), crate::file::NAME, file);
    let (theirs, ours) = (world.write(main, "db/1_a", "1"), world.write(main, "db/1_b", "1"));
    let docs = world.write(main, "docs/a", "1");
    for (branch, tip) in [("main", main), ("one", theirs), ("copy", theirs)] {
        world.set(branch, tip);
    }
    assert_eq!(paths(&world, &server, &[("two", Some(docs))]), ["docs"]);
    world.push(&server, Pusher::default(), &[("one", None)], |mut push| {
        assert_eq!(push.judge_history(&claim(1)).unwrap_err().code, Code::Fenced);
    });
    let main = world.write(main, crate::file::NAME, "version = 1\nidle-after = '1s'");
    world.set("main", main);
    world.push(&server, Pusher::default(), &[("two", Some(ours))], |push| {
        assert_eq!(push.judge_order(Pusher::default()).unwrap().refusals.len(), 1);
    });
}

#[test]
fn two_branches_of_one_push_are_rivals_and_do_not_excuse_each_other() {
    let (mut world, rules) = (World::new(), rules("guard-numbers = ['db']"));
    let start = world.main();
    let (a, b) = (world.write(start, "db/1_a", "1"), world.write(start, "db/1_b", "1"));
    let refusals = |world: &World, moves: &[(&str, Option<ObjectId>)]| {
        world.push(&rules, Pusher::default(), moves, |push| {
            push.judge_order(Pusher::default()).unwrap().refusals.len()
        })
    };
    assert_eq!(refusals(&world, &[("a", Some(a)), ("b", Some(b))]), 2);
    assert_eq!(refusals(&world, &[("main", Some(a)), ("a", Some(a))]), 0);
    world.set("a", a);
    // The delete may be the part that does not land.
    assert_eq!(refusals(&world, &[("a", None), ("b", Some(b))]), 1);
    assert_eq!(refusals(&world, &[("b", Some(b)), ("c", Some(b))]), 2);
}
