//! Tests of what subtap does when a case goes wrong. This program runs itself as the subtap
//! command of those cases.

#![allow(clippy::unwrap_used, reason = "a panic is how these tests fail")]

/// A module's `tests()`, of these functions.
macro_rules! tests {
    ($($function:ident),* $(,)?) => {
        pub(crate) fn tests() -> Vec<(&'static str, fn())> {
            vec![$((stringify!($function), $function)),*]
        }
    };
}

mod cases;
#[cfg(target_os = "linux")]
mod cleanup;
mod failures;
mod formats;
#[path = "../support/mod.rs"]
mod support;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use support::{Finished, Home};

const ROLE: &str = "SPECIMENS_ROLE";

impl Home {
    fn specimens(&self, role: &str, args: &[&str]) -> Command {
        let mut command = self.command(std::env::current_exe().unwrap(), args);
        command.env(ROLE, role);
        command
    }

    fn run_specimens(&self, args: &[&str]) -> Finished {
        support::finish(&mut self.specimens("command", args))
    }
}

fn main() -> ExitCode {
    match std::env::var(ROLE).as_deref() {
        Ok("command") => return subtap::cli_main(vec![cases::suite()]),
        Ok(_) => return subtap::test_main(vec![cases::suite()]),
        Err(_) => {}
    }
    let mut tests = failures::tests();
    tests.extend(formats::tests());
    #[cfg(target_os = "linux")]
    tests.extend(cleanup::tests());
    let trial = |(name, test): (&str, fn())| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    libtest_mimic::run(&Arguments::from_args(), tests.into_iter().map(trial).collect()).exit_code()
}
