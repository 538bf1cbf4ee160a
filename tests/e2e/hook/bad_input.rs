use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use fence_tests::{Remote, Run};

const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn mark_file(remote: &Remote) -> PathBuf {
    let mut files =
        fs::read_dir(remote.path.join("fence/marks")).unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| !path.ends_with("FORMAT")).unwrap()
}

#[test]
fn malformed_options_are_invalid_and_named() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    let (joined, misspelt) =
        (format!("fence=5 fence-proof={SECRET}"), format!("fence_proof={SECRET}"));
    let cases: [&[&str]; 16] = [
        &["fence="],
        &["fence=0"],
        &["fence=-1"],
        &["fence=1e3"],
        &["fence=abc"],
        &["fence=9007199254740992"],
        &["fence=5", "fence=6"],
        &["Fence=5"],
        &["fence 5"],
        &["fence"],
        &["fence-token=5"],
        &[&joined],
        &["fence=5", &misspelt],
        &["fence-proof=abc"],
        &["fence=5", "fence-proof=a", "fence-proof=b"],
        &["fence=5", "fence-discard=main"],
    ];
    let said = cases.map(|options| {
        let push = a
            .push_command((), &["HEAD:refs/heads/x"])
            .args(options.iter().flat_map(|o| ["-o", o]))
            .run();
        push.refused("INVALID").says("-o fence=<token>").omits(SECRET);
        push.remote_lines().lines().next().unwrap().to_owned()
    });
    snapshot!(said.join("\n"));
    assert_eq!((remote.tip("x"), remote.marks()), (None, vec![]));
}

#[test]
fn a_repeated_token_and_other_options_are_fine() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    let mut push = a.push_command(
        9_007_199_254_740_991,
        &["-ofence=9007199254740991", "-oci.skip", "-ofenced=yes"],
    );
    push.arg("-o")
        .arg(OsStr::from_bytes(b"\xff\xfe"))
        .args(["-o", &"x".repeat(60_000), "HEAD:refs/heads/x"])
        .run()
        .ok();
    assert_eq!(remote.marks(), ["refs/heads/x=9007199254740991"]);
}

#[test]
fn a_mark_that_cannot_be_read_is_unavailable_and_left_as_it_is() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    let (file, mut said) = (mark_file(&remote), Vec::new());
    let whole = fs::read_to_string(&file).unwrap();
    for content in [&whole.replace("token 34", "token 14"), &whole[..40], "", "git-fence mark 2\n"]
    {
        fs::write(&file, content).unwrap();
        said.push(a.write(35, "x").refused("UNAVAILABLE").remote_lines());
        a.write((), "x").refused("UNAVAILABLE");
        a.write((), "other").ok();
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    said.push(a.write(35, "x").refused("UNAVAILABLE").remote_lines());
    snapshot!(said.join("\n\n"));
}

#[test]
fn vanished_marks_are_unavailable_until_an_admin_gives_them_up() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    fs::remove_dir_all(remote.path.join("fence/marks")).unwrap();
    a.write(33, "x").refused("UNAVAILABLE").says("has vanished");
    remote.admin("install", &[]).refused("UNAVAILABLE");
    remote.admin("reset", &["--lost-marks"]).ok();
    a.write(33, "x").ok();
    fs::remove_dir_all(remote.path.join("fence")).unwrap();
    a.write((), "x").refused("UNAVAILABLE").says("settings.toml");
}

#[test]
fn a_full_disk_is_unavailable_and_changes_nothing() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.commit("more");
    // With no page left the note cannot be written; with one, a new mark cannot.
    for pages_left in [0, 1] {
        let script = format!(
            "rm -rf saved shop.git/fence/notes/*; cp -a shop.git/fence saved
             mount -t tmpfs -o size=128k none shop.git/fence; cp -a saved/. shop.git/fence
             cat /dev/zero >shop.git/fence/ballast 2>/dev/null || truncate -s -$(({pages_left} * 4096)) shop.git/fence/ballast
             ! git -C a push --atomic -o fence=35 origin HEAD:x HEAD:refs/heads/y
             git -C a push origin HEAD:refs/heads/one{pages_left} HEAD:refs/heads/two{pages_left}
             diff -r saved/marks shop.git/fence/marks"
        );
        remote
            .sandbox
            .private_shell(&script)
            .run()
            .says("UNAVAILABLE")
            .says("No space left on device")
            .ok();
    }
    assert_ne!(remote.tip("x"), Some(a.git(&["rev-parse", "HEAD"])));
}

#[test]
fn the_wait_for_a_stuck_lock_is_bounded_and_spares_other_pushes() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    let lock = fs::File::open(remote.path.join("fence/marks/FORMAT")).unwrap();
    lock.lock().unwrap();
    a.write((), "other").ok();
    a.write(34, "x").refused("UNAVAILABLE").says("held the lock for 5s");
}

#[test]
fn tokens_are_refused_while_the_second_hook_is_missing() {
    let remote = Remote::fenced(&[]);
    remote.hook("reference-transaction", "exit 0");
    remote
        .clone_as("a")
        .write(34, "x")
        .refused("UNAVAILABLE")
        .says("reference-transaction would not run");
}

#[test]
fn past_the_limit_on_refs_the_hook_refuses_at_once() {
    let remote = Remote::fenced(&[]);
    let (zero, tip) = ("0".repeat(40), remote.tip("main").unwrap());
    let input: String = (0..=100_000).map(|n| format!("{zero} {tip} refs/heads/{n}\n")).collect();
    let mut hook = remote.sandbox.command(remote.path.join("hooks/pre-receive"));
    hook.current_dir(&remote.path)
        .env("GIT_PUSH_OPTION_COUNT", "1")
        .env("GIT_PUSH_OPTION_0", "fence=1");
    let ran = hook.feed(input);
    assert_eq!(ran.refused("INVALID").says("the limit is 100000 refs").code, Some(2));
    assert_eq!(hook.feed("nonsense\n").refused("UNAVAILABLE").code, Some(5));
}
