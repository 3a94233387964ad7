//! Nothing outlives a run, however it ends.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::Duration;

use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::unistd::Pid;

use crate::support::{Home, PATIENCE, assert_has, send, wait, wait_until};

tests![
    a_pass_leaves_nothing_and_a_panic_only_files,
    keep_keeps_a_passed_trial,
    a_parallel_workers_queue_ends_with_its_server,
    an_interrupt_stops_the_servers_and_gives_its_status,
    servers_end_after_a_sigkill_and_the_next_run_sweeps_up,
    an_interrupted_run_still_writes_its_result,
    a_sweep_waits_for_an_orphaned_initdb,
    a_long_clean_up_is_announced,
    clean_spares_what_a_live_run_has_kept,
    an_interrupt_lets_initdbs_backend_end_by_itself,
    a_sweep_spares_a_live_run_and_other_directories,
];

const PROMISE: Duration = Duration::from_secs(10);

struct Hanging {
    subtap: Child,
    segments: Vec<String>,
}

fn hang(home: &Home, role: &str) -> Hanging {
    hang_with(home, role, &[])
}

fn hang_with(home: &Home, role: &str, more: &[&str]) -> Hanging {
    let mut command = home.specimens(role, &[&["hangs::sync"], more].concat());
    // Under `nohup` it would inherit that SIGHUP is ignored.
    // SAFETY: `signal` may be called between a fork and an exec, and this installs no handler.
    unsafe { command.pre_exec(|| Ok(signal(Signal::SIGHUP, SigHandler::SigDfl).map(drop)?)) };
    let subtap = command.process_group(0).spawn().unwrap();
    let read_all =
        |pattern| home.work(pattern).into_iter().filter_map(|file| fs::read_to_string(file).ok());
    wait_until("the case to hang", PATIENCE, || {
        read_all("*/*/*.log").any(|log| log.contains("now it hangs"))
    });
    let id_of =
        |file: String| file.lines().nth(6).unwrap().split_whitespace().nth(1).unwrap().to_owned();
    let hanging =
        Hanging { subtap, segments: read_all("*/*/*/postmaster.pid").map(id_of).collect() };
    assert_eq!(live_segments(&hanging.segments), 2);
    assert!(!home.processes().is_empty());
    hanging
}

fn live_segments(ids: &[String]) -> usize {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap();
    let live = table.lines().filter_map(|line| line.split_whitespace().nth(1));
    live.filter(|id| ids.iter().any(|ours| ours == id)).count()
}

fn a_pass_leaves_nothing_and_a_panic_only_files() {
    let home = Home::new();
    home.run_specimens(&["is_private"]).expect(0);
    assert_eq!((home.work("*"), home.processes()), (vec![], vec![]));
    home.run_specimens(&["panics::sync"]).expect(1);
    assert_eq!((home.work("subtap-run-*"), home.processes()), (vec![], vec![]));
    assert_eq!(home.work("subtap-kept-*/*/*/PG_VERSION").len(), 2);
}

fn keep_keeps_a_passed_trial() {
    let home = Home::new();
    wait(
        home.specimens("command", &["is_private::sync"])
            .env("PG_TEST_NOCLEAN", "")
            .spawn()
            .unwrap(),
    )
    .expect(0);
    assert_eq!(home.work("subtap-kept-*/*/node.log").len(), 1);
}

fn a_parallel_workers_queue_ends_with_its_server() {
    let trials = ["keeps_no_queue_outside_its_data_directory::sync", "passes::sync"];
    Home::new().run_specimens(&trials).expect(0);
}

fn an_interrupt_stops_the_servers_and_gives_its_status() {
    for (role, signal) in [
        ("command", Signal::SIGINT),
        ("command", Signal::SIGTERM),
        ("command", Signal::SIGHUP),
        ("test", Signal::SIGINT),
    ] {
        let home = Home::new();
        let Hanging { subtap, segments } = hang(&home, role);
        send(&subtap, signal);
        wait(subtap).expect(128 + signal as i32);
        assert_eq!(
            (home.work("*"), home.processes(), live_segments(&segments)),
            (vec![], vec![], 0)
        );
    }
}

/// To the whole process group, as nextest and `timeout` send it.
fn servers_end_after_a_sigkill_and_the_next_run_sweeps_up() {
    let home = Home::new();
    let Hanging { subtap, segments } = hang(&home, "command");
    killpg(Pid::from_raw(subtap.id().cast_signed()), Signal::SIGKILL).unwrap();
    assert_eq!(wait(subtap).code, None);
    wait_until("the servers to end", PROMISE, || home.processes().is_empty());
    assert_eq!(live_segments(&segments), 0);

    assert_eq!(home.work("subtap-run-*").len(), 1);
    home.run_specimens(&["passes"]).expect(0);
    assert!(home.work("*").is_empty());
}

fn a_sweep_spares_a_live_run_and_other_directories() {
    let home = Home::new();
    let Hanging { subtap, segments } = hang(&home, "command");
    fs::create_dir(home.path("work/subtap-run-of-a-user")).unwrap();
    home.run_specimens(&["passes"]).expect(0);
    let left =
        (home.work("*").len(), home.work("*/*/*/PG_VERSION").len(), live_segments(&segments));
    send(&subtap, Signal::SIGTERM);
    wait(subtap).expect(143);
    assert_eq!(left, (2, 2, 2));
}

fn an_interrupted_run_still_writes_its_result() {
    let home = Home::new();
    let more = ["passes::sync", "is_private::sync", "-j1", "--format=junit", "-o", "result.xml"];
    let Hanging { subtap, .. } = hang_with(&home, "command", &more);
    send(&subtap, Signal::SIGTERM);
    let table = wait(subtap).expect(143).stdout;
    assert_has(
        &table,
        &["1 passed, 0 failed, 0 skipped; INTERRUPTED with 1 running and 1 unstarted"],
    );
    let junit = fs::read_to_string(home.path("result.xml")).unwrap();
    assert_has(&junit, &["specimen::passes::sync", r#"type="interrupted""#, "now it hangs"]);
}

/// The orphan is a script that outlives subtap, and notes whether its directory is still there.
fn a_sweep_waits_for_an_orphaned_initdb() {
    let home = Home::new();
    home.wrap_server("pg");
    fs::create_dir(home.path("notes")).unwrap();
    crate::support::set_mode(&home.path("notes"), 0o777);
    let real = fs::read_to_string(home.path("pg/bin/initdb")).unwrap();
    let lingering = format!(
        "\nif [ -n \"$PGDATA\" ]; then trap '' TERM; cd {}; touch begun
        until [ $(ls -d ../work/subtap-run-* | wc -l) != 1 ] || [ $((looks += 1)) = 40 ]; do sleep 0.05; done
        [ -d \"$PGDATA\" ] && touch intact; exit; fi\nexec",
        home.path("notes").display()
    );
    fs::write(home.path("pg/bin/initdb"), real.replace("\nexec", &lingering)).unwrap();
    let subtap = home.specimens("command", &["passes", "--pg=pg"]).spawn().unwrap();
    wait_until("initdb", PATIENCE, || home.path("notes/begun").exists());
    send(&subtap, Signal::SIGKILL);
    wait(subtap);
    home.run_specimens(&["passes"]).expect(0);
    assert!(home.path("notes/intact").exists() && home.work("*").is_empty());
}

fn a_long_clean_up_is_announced() {
    let home = Home::new();
    let run = home.run_specimens(&["makes_many_nodes::sync"]).expect(0);
    assert_has(&run.stderr, &["removing 16 data directories"]);
    assert!(home.work("*").is_empty());
}

fn clean_spares_what_a_live_run_has_kept() {
    let home = Home::new();
    let subtap =
        home.specimens("command", &["panics::sync", "hangs::sync", "-j2"]).spawn().unwrap();
    wait_until("a kept trial", PATIENCE, || !home.work("subtap-kept-*/*/nodes.sh").is_empty());
    let during = home.run_specimens(&["clean"]);
    send(&subtap, Signal::SIGTERM);
    wait(subtap).expect(143);
    assert_has(&during.expect(0).stderr, &["run has not ended"]);
    assert_has(&home.run_specimens(&["clean"]).expect(0).stdout, &["removed 1 kept"]);
}

/// A backend that a signal ends during the bootstrap leaves its shared memory behind.
fn an_interrupt_lets_initdbs_backend_end_by_itself() {
    let home = Home::new();
    let mut subtap = home.specimens("command", &["passes::sync"]);
    let subtap = subtap.env("XDG_CACHE_HOME", home.path("cache")).spawn().unwrap();
    let mut segments = Vec::new();
    wait_until("initdb's backend", PATIENCE, || {
        let files = glob::glob(&format!("{}/**/postmaster.pid", home.path("").display())).unwrap();
        let id_of = |file| {
            Some(
                fs::read_to_string(file)
                    .ok()?
                    .lines()
                    .nth(6)?
                    .split_whitespace()
                    .nth(1)?
                    .to_owned(),
            )
        };
        segments = files
            .flatten()
            .filter(|it| it.with_file_name("global/pg_control").exists())
            .filter_map(id_of)
            .collect();
        !segments.is_empty()
    });
    send(&subtap, Signal::SIGTERM);
    wait(subtap);
    assert_eq!(live_segments(&segments), 0);
}
