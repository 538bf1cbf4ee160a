//! Checks every claim, and prints each counterexample.

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let pushes = arguments.first().and_then(|word| word.parse::<u8>().ok());
    let (Some(pushes @ 1..=fence_model::MOST_PUSHES), ..=2) = (pushes, arguments.len()) else {
        eprintln!("usage: check PUSHES [WORKLOAD], with 1 to {} pushes", fence_model::MOST_PUSHES);
        return ExitCode::from(2);
    };
    let only = arguments.get(1).map(String::as_str);
    let confirmed = fence_model::confirm_guarantees(pushes, only);
    let found = fence_model::find_counterexamples(only);
    if confirmed && found { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
