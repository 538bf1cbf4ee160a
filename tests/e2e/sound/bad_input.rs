//! Whatever a migration's file holds, the verdict is right or is a warning.

use super::scene::Team;

const FILE: &str = "shop/migrations/0002_a.py";

#[test]
fn a_fork_is_seen_however_its_file_was_saved() {
    let team = Team::new(true);
    team.person("django shop 0002_b shop.0001_start; git push -q");
    for change in [
        r"sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' $file",
        r"sed -i '1i # -*- coding: latin-1 -*- caf\xe9' $file",
        r"sed -i 's/    /\t/g; G' $file",
        "seq 500000 | sed 's/^/# /' >>$file",
        "printf 'DATA = %s%s\\n' $(printf '[%.0s' $(seq 50000)) $(printf ']%.0s' $(seq 50000)) >>$file",
        "git mv $file \"$(printf 'shop/migrations/0002_caf\\351\\033.py')\"",
    ] {
        let script = format!(
            "git reset -q --hard origin/main; django shop 0002_a shop.0001_start; file={FILE}; {change}; keep Saved; git push origin main"
        );
        let pushed = team.0.play("person", "person", &format!("{}\n{script}", super::scene::WORDS));
        pushed.refused("BEHIND").says("2 heads").omits("\u{1b}");
    }
}

#[test]
fn what_cannot_be_read_passes_with_a_warning_that_names_the_cause() {
    let team = Team::new(true);
    for (change, cause) in [
        ("head -c 9000000 /dev/zero | tr '\\0' '#' >>$file", "is over the limit of 8388608 bytes"),
        ("head -c 100 /dev/zero >$file", "is binary"),
        ("iconv -t UTF-16 $file >wide; mv wide $file", "not in an encoding that Python reads"),
        ("echo 'def f(:' >>$file", "is not valid Python"),
        (": >$file", "has no class Migration"),
        ("ln -sf 0001_start.py $file", "is not a plain file"),
    ] {
        let script = format!(
            "on a; django shop 0002_a shop.0001_start; file={FILE}; {change}; keep Odd; git fence check"
        );
        team.a(&script).says(&format!("Warning: {FILE} ")).says(cause).ok();
        team.a("git fence push").says("warning only").says(cause).ok();
    }
}
