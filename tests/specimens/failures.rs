//! The text of a failure, and what the verbs promise.

use std::path::Path;

use crate::support::{Home, assert_has, finish};

tests![
    wrong_rows_show_the_place_the_diff_the_log_and_how_to_go_on,
    a_kept_trial_starts_again,
    an_error_shows_its_sqlstate_detail_and_hint,
    a_timeout_shows_what_was_seen_and_both_nodes_views,
    a_statement_times_out_too,
    a_panic_is_a_failure_at_its_line,
    a_failed_assertion_fails_a_case_whose_checks_hold,
    a_wait_ends_when_a_server_dies,
    a_subscription_in_the_wrong_mode_fails_the_trial,
    a_reload_that_cannot_apply_fails,
    nodes_are_fresh_and_private_and_text_stays_text,
];

/// The report on the case, which must begin with the line that is marked as failing.
fn report(home: &Home, case: &str, options: &[&str]) -> String {
    let trial = format!("specimen::{case}::sync");
    let stdout = home.run_specimens(&[&[&*trial], options].concat()).expect(1).stdout;
    assert!(stdout.ends_with("\n0 passed, 1 failed, 0 skipped\n"), "{stdout}");
    let marker = format!("// {case} fails");
    if let Some(index) = include_str!("cases.rs").lines().position(|line| line.ends_with(&marker)) {
        assert_has(
            &stdout,
            &[&format!("FAILED {trial}\ntests/specimens/cases.rs:{}: ", index + 1)],
        );
    }
    stdout
}

fn field<'a>(report: &'a str, label: &str) -> &'a str {
    report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim()
}

fn wrong_rows_show_the_place_the_diff_the_log_and_how_to_go_on() {
    let report = report(&Home::new(), "wrong_rows", &["--set", "work_mem=5MB"]);
    let evidence = "wrong rows on subscriber
  query:  TABLE notes
            1|copied
          - 2|streamed
";
    assert_has(
        &report,
        &[evidence, "  subscriber.log:\n", "\n          ERROR:  division by zero\n  kept:   /"],
    );
    assert_has(
        field(&report, "rerun:"),
        &[" specimen::wrong_rows::sync --pg /", "--set 'work_mem=5MB'"],
    );
}

fn a_kept_trial_starts_again() {
    let home = Home::new();
    let report = report(&home, "wrong_rows", &[]);
    assert!(Path::new(field(&report, "kept:")).join("subscriber.log").is_file());
    // Another run's sweep must leave it alone.
    home.run_specimens(&["passes"]).expect(0);

    let shell = |line: &str| finish(&mut home.command("sh", &["-c", line]));
    let start = field(&report, "start:");
    let started = shell(start);
    let psql =
        |node| started.stdout.lines().find_map(|line| line.strip_prefix(node)).unwrap_or("false");
    let rows = shell(&format!("{} -XAtc 'TABLE notes'", psql("subscriber:")));
    shell(&start.replace(" start", " stop")).expect(0);
    started.expect(0);
    assert_eq!(rows.expect(0).stdout, "1|copied\n");
}

fn an_error_shows_its_sqlstate_detail_and_hint() {
    let report = report(&Home::new(), "bad_statement", &[]);
    assert_has(
        &report,
        &["a statement failed on node", "ERROR:  22012: no", "DETAIL:  why", "HINT:  how"],
    );
}

fn a_timeout_shows_what_was_seen_and_both_nodes_views() {
    let report = report(&Home::new(), "stuck_apply", &["--timeout", "8"]);
    assert_has(
        &report,
        &[
            "timed out after 8 s waiting for feed on subscriber to replay up to 0/",
            "  last seen:\n",
            "  views on publisher:\n",
            "pg_replication_slots (",
            "  views on subscriber:\n",
            "pg_subscription_rel (",
            "(id)=(2)",
        ],
    );
}

fn a_statement_times_out_too() {
    let report = report(&Home::new(), "stuck_statement", &["--timeout", "4"]);
    assert_has(
        &report,
        &["waiting for a statement on node", "query:  SELECT pg_advisory_lock(1)", "|advisory|"],
    );
}

fn a_panic_is_a_failure_at_its_line() {
    assert_has(&report(&Home::new(), "panics", &[]), &["panicked: on purpose", "kept:"]);
}

fn a_failed_assertion_fails_a_case_whose_checks_hold() {
    let report = report(&Home::new(), "crashes_unnoticed", &[]);
    assert_has(&report, &["a process of node crashed\n  crash:  TRAP: failed Assert(\"x\")"]);
}

fn a_wait_ends_when_a_server_dies() {
    let report = report(&Home::new(), "dies_during_a_wait", &[]);
    assert_has(&report, &["subscriber has died", "was terminated by signal 9"]);
}

fn a_subscription_in_the_wrong_mode_fails_the_trial() {
    let report = report(&Home::new(), "changes_the_mode", &[]);
    assert_has(&report, &["the subscription feed on subscriber is not in sync mode"]);
}

fn a_reload_that_cannot_apply_fails() {
    assert_has(&report(&Home::new(), "refused_reload", &[]), &["refused to reload shared_buffers"]);
}

fn nodes_are_fresh_and_private_and_text_stays_text() {
    let run = Home::new().run_specimens(&["dirties", "is_private", "keeps_text", "-j1"]).expect(0);
    assert!(run.stdout.ends_with("\n6 passed, 0 failed, 0 skipped\n"), "{}", run.stdout);
}
