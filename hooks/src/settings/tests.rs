use super::*;

const SAMPLE: &str = r#"# Agents take turns on the schema.
version = 1
guard-ref = ["main"]  # a branch
guard-path = ["./db/migrations/"]

[[repository]]
match = "Acme/*"
warn = true

[[repository]]
match = "acme/shop.git"
guard-ref = []
warn = false
"#;

fn load(content: &[u8]) -> Result<Settings, String> {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("settings.toml");
    std::fs::write(&path, content).unwrap();
    Settings::load(&path).map_err(|error| error.replace(&format!("{}/", temp.path().display()), ""))
}

#[test]
fn later_overrides_win_whatever_saved_the_file() {
    for text in [SAMPLE.to_owned(), SAMPLE.replace('\n', "\r\n"), format!("\u{feff}{SAMPLE}")] {
        let settings = load(text.as_bytes()).unwrap();
        let read = |name| {
            let policy = settings.policy_for(name);
            assert_eq!(policy.rules.guard_path[0].to_string(), "db/migrations");
            (
                policy.warn,
                policy.rules.guard_ref.iter().map(ToString::to_string).collect::<String>(),
            )
        };
        assert_eq!(read("other/x"), (false, "refs/heads/main".into()));
        assert_eq!(read("acme/group/x"), (true, "refs/heads/main".into()));
        assert_eq!(read("ACME/Shop"), (false, String::new()));
    }
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let mistakes: [&[u8]; 11] = [
        b"version = 1\n\nguard-refs = []\n",
        b"version = 1\r\nguard-ref = [\r\n  \"main\",\r\n  \"feat/[x\",\r\n]\r\n",
        b"version = 1\nguard-ref = [\"refs/heads/\"]\n",
        b"version = 1\nguard-path = [\"db/../x\"]\n",
        b"version = 1\nwarn = \"yes\"\n",
        b"version = 1\nmarks = \"none\"\n",
        b"version = 1\nissuer = \"localhost:7878\"\n",
        b"version = 1\n[[repository]]\nwarn = true\n",
        b"version = 2\nnew-key = 1\n",
        b"",
        b"\xff\xfev\0",
    ];
    let errors = mistakes.map(|content| load(content).unwrap_err());
    insta::assert_snapshot!(errors.join("\n"));
}
