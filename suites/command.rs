//! The `subtap` command.

#[path = "mod.rs"]
mod suites;

fn main() -> std::process::ExitCode {
    subtap::cli_main(suites::all())
}
