//! The text of a failure, and what the verbs promise.

use std::path::Path;

use crate::support::{Home, assert_has, finish};

tests![
    wrong_rows_show_the_place_the_diff_the_log_and_how_to_go_on,
    a_kept_trial_starts_again,
    an_error_shows_its_sqlstate_detail_and_hint,
    a_timeout_shows_what_was_seen_and_both_nodes_views,
    a_statement_times_out_too,
    the_trace_has_the_steps_in_order_and_no_polling,
    a_panic_is_a_failure_at_its_line,
    a_failed_assertion_fails_a_case_whose_checks_hold,
    a_wait_ends_when_a_server_dies,
    a_subscription_in_the_wrong_mode_fails_the_trial,
    a_reload_that_cannot_apply_fails,
    a_hold_lets_go_of_a_process_that_it_has_caught_with_a_lock,
    nodes_are_fresh_and_private_and_text_stays_text,
];

/// The report on the case, which must begin with the line that is marked as failing.
fn report(home: &Home, case: &str, options: &[&str]) -> String {
    let trial = format!("specimen::{case}::sync");
    checked(home.run_specimens(&[&[&*trial], options].concat()).expect(1).stdout, case)
}

fn checked(stdout: String, case: &str) -> String {
    let trial = format!("specimen::{case}::sync");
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
    let run = Home::new().run_specimens(&["stuck_apply::sync", "--timeout", "11"]).expect(1);
    assert_has(&run.stderr, &["has waited 10 s for feed on subscriber"]);
    let report = checked(run.stdout, "stuck_apply");
    assert_has(
        &report,
        &[
            "timed out after 11 s waiting for feed on subscriber to replay up to 0/",
            "  subscriber.log:\n",
            "ERROR:  ",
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
    assert_has(
        &report,
        &[
            "a process of subscriber crashed",
            "was terminated by signal 9",
            "during: the wait for rows on publisher",
        ],
    );
}

fn a_subscription_in_the_wrong_mode_fails_the_trial() {
    let report = report(&Home::new(), "changes_the_mode", &[]);
    assert_has(&report, &["the subscription feed on subscriber is not in sync mode"]);
}

fn a_reload_that_cannot_apply_fails() {
    assert_has(&report(&Home::new(), "refused_reload", &[]), &["refused to reload shared_buffers"]);
}

fn a_hold_lets_go_of_a_process_that_it_has_caught_with_a_lock() {
    Home::new().run_specimens(&["holds_a_process_that_blocks_the_look_at_it::sync"]).expect(0);
}

fn nodes_are_fresh_and_private_and_text_stays_text() {
    let run = Home::new().run_specimens(&["dirties", "is_private", "keeps_text", "-j1"]).expect(0);
    assert!(run.stdout.ends_with("\n6 passed, 0 failed, 0 skipped\n"), "{}", run.stdout);
}

fn the_trace_has_the_steps_in_order_and_no_polling() {
    let home = Home::new();
    let shown = home
        .run_specimens(&["stops_crashes_and_kills::sync", "--trace", "--keep"])
        .expect(0)
        .stderr;
    let kept = std::fs::read_to_string(&home.work("*/*/trace.txt")[0]).unwrap();
    assert_has(&shown, &[&kept]);
    let mut rest = &*kept;
    for step in [
        "publisher   start\n",
        "subscriber  CREATE SUBSCRIPTION",
        "subscriber  wait for feed on subscriber to synchronise its tables\n",
        "publisher   stop\n",
        "subscriber  crash\n",
    ] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step} in order in\n{kept}")).1;
    }
    assert!(!kept.contains("pg_stat_get") && !kept.contains("pg_subscription"), "{kept}");
}
