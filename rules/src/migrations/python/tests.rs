use super::*;
use crate::tests::world::seeds;

/// A value without its places: `a`, `[a, b]`, `f()`, `None` or `?`.
fn shown(value: &Value) -> String {
    match value {
        Value::Nothing(_) => "None".into(),
        Value::Text(text, _) => text.clone(),
        Value::List(items, _) => {
            format!("[{}]", Vec::from_iter(items.iter().map(shown)).join(", "))
        }
        Value::Call(name) => format!("{name}()"),
        Value::Unknown => "?".into(),
    }
}

fn x_in(text: impl AsRef<[u8]>, scope: Scope) -> String {
    match read(text.as_ref(), scope, ["x"]) {
        Ok(Assigned { values: [value], .. }) => value.as_ref().map_or("unset".into(), shown),
        Err(why) => why,
    }
}

#[test]
fn a_module_gives_its_literals_and_nothing_else() {
    for (text, expected) in [
        ("x = 'a'", "a"),
        ("x: Union[str, None] = \"a\"  # x = 'b'", "a"),
        ("x: str\nx = u'a'", "a"),
        ("\"\"\"About\nx = 'b'\n\"\"\"\nx = '''a'''", "a"),
        ("x = (\n  'a'  # one\n  r\"b\"\n)", "ab"),
        ("x = \\\n  None", "None"),
        ("y = 1; x = 'a'; z = 2", "a"),
        ("x = 'a', 'b'", "[a, b]"),
        ("x = ('a',)", "[a]"),
        ("x = ()", "[]"),
        ("x = [('a', 'b'), m.f(s.T), ]", "[[a, b], f()]"),
        ("x = 'a'\ndef f(x=1):\n    x = 2\nprint(x, x == 1)\nf(x='b')", "a"),
        ("y = 'a'", "unset"),
        ("x = f'a'", "?"),
        ("x = b'a'", "?"),
        ("x = 'a\\n'", "?"),
        ("x = 'a' + y", "?"),
        ("x = 'a' if y else 'b'", "?"),
        ("x = ['a'] + y", "?"),
        ("x = [*y, 'a']", "[?, a]"),
        ("x = y = 'a'", "?"),
        ("x, y = 'a', 'b'", "?"),
        ("x = 'a'\nx = 'b'", "?"),
        ("x = ['a']\nx.append('b')", "?"),
        ("x = ['a']\nx += ['b']", "?"),
        ("if y:\n    x = 'a'", "?"),
        ("if y: x = 'a'", "?"),
        ("x = 'a", INVALID),
        ("x = ['a'", INVALID),
        ("x = 'a')", INVALID),
    ] {
        assert_eq!(x_in(text, Scope::Module), expected, "{text}");
    }
}

#[test]
fn a_class_gives_only_its_own() {
    for (text, expected) in [
        ("x = 'b'\nclass M(m.M):\n\t'''Doc.'''\n\tx = 'a'\nx = 'c'", "a"),
        ("class M: x = 'a'", "a"),
        ("class M(\n  m.M\n):\n  def f():\n    x = 'b'\n  class N:\n    x = 'c'\n  x = 'a'", "a"),
        ("class N:\n  x = 'b'\nclass M:\n  pass", "unset"),
        ("class M:\n  x = ['a']\n  if y:\n    x.append('b')", "?"),
        ("class M:\n  x = ['a']\n  def __init__(self):\n    self.x = []", "?"),
        ("class M:\n  x = ['a']\nM.x += ['b']", "?"),
    ] {
        assert_eq!(x_in(text, Scope::Class(Some("M"))), expected, "{text}");
    }
}

#[test]
fn it_reads_the_same_whatever_saved_it() {
    let text = "# caf\u{e9}\n\nclass M:\n    y = 'a\\\nb'\n\n    x = [\n        'a',\n    ]\n";
    let latin: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for saved in [text.into(), latin, windows.into_bytes(), text.replace('\n', "\r").into_bytes()] {
        assert_eq!(x_in(saved, Scope::Class(Some("M"))), "[a]");
    }
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(x_in(wide, Scope::Module).starts_with("is binary"));
}

#[test]
fn depth_and_length_have_limits() {
    let deep = format!("x = {}{}", "[".repeat(200_000), "]".repeat(200_000));
    assert_eq!(x_in(&deep, Scope::Module), "?");
    let nested = format!("x = {}'a'{}", "(".repeat(1000), ")".repeat(1000));
    assert_eq!(x_in(nested, Scope::Module), "?");
    assert_eq!(x_in(format!("y{}\nx = 'a'", &deep[1..]), Scope::Module), "a");
}

/// Whatever it is given, it does not panic, and a place that it names holds the text that it gave.
#[test]
fn fuzz() {
    let pieces: Vec<&[u8]> = "x|x = |x: T = |class M(B):|def f():|None|m.f(|'a'|\"b\"|'''|\"|'|r|f|(|)|[|]|{|}|,|.|:|;|=|\\|#| |    |\n|\n  |\r\n|\r|\u{e9}|\u{feff}|\0"
        .split('|')
        .map(str::as_bytes)
        .collect();
    fn check(text: &[u8], value: &Value) {
        match value {
            Value::Text(read, at) => {
                assert!(text[at.clone()].len() >= read.len() || !read.is_ascii())
            }
            Value::Nothing(at) => assert_eq!(&text[at.clone()], b"None"),
            Value::List(items, at) => {
                items.iter().for_each(|item| check(&text[..text.len().max(*at)], item))
            }
            _ => {}
        }
    }
    let mut values = 0;
    for seed in seeds(4) {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..20_000 {
            let mut text: Vec<u8> =
                [&b""[..], b"x = ", b"class M:\n  x = ["][random.usize(..3)].to_vec();
            (0..random.usize(..12)).for_each(|_| text.extend(pieces[random.usize(..pieces.len())]));
            if random.u8(..8) == 0 {
                text.insert(random.usize(..=text.len()), random.u8(..));
            }
            for scope in [Scope::Module, Scope::Class(Some("M")), Scope::Class(None)] {
                if let Ok(Assigned { values: [Some(value)], .. }) = read(&text, scope, ["x"]) {
                    check(&text, &value);
                    values += usize::from(value != Value::Unknown);
                }
            }
        }
    }
    assert!(values > 100, "{values}");
}
