//! Cases that go wrong on purpose, and some that use the verbs in ways that no suite does.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use subtap::prelude::*;

pub(crate) fn suite() -> Suite {
    let cases = vec![
        case!(passes).proves(&["s.01"]),
        case!(wrong_rows).proves(&["s.02"]),
        case!(from_the_future).since(999),
        case!(known_bug).finds(Bug::in_either().never_fixed_in(&Vec::from_iter(10..999))),
        case!(bad_statement),
        case!(stuck_apply),
        case!(stuck_statement),
        case!(panics),
        case!(crashes_unnoticed),
        case!(dies_during_a_wait),
        case!(changes_the_mode),
        case!(hangs).holds_wal_writer(),
        case!(dirties_its_node),
        case!(is_private),
        case!(makes_many_nodes),
        case!(keeps_text_as_text),
        case!(refused_reload),
        case!(holds_a_process_that_blocks_the_look_at_it),
        case!(keeps_no_queue_outside_its_data_directory).since(16),
    ];
    Suite::new("specimen", cases)
}

pub(crate) async fn notes(cx: &Context) -> Result<(Node, Node, Subscription)> {
    let (publisher, subscriber) = cx.pair().await?;
    for node in [&publisher, &subscriber] {
        node.execute("CREATE TABLE notes (id int PRIMARY KEY, body text)").await?;
    }
    publisher.execute("INSERT INTO notes VALUES (1, 'copied')").await?;
    publisher.execute("CREATE PUBLICATION notes FOR TABLE notes").await?;
    let feed = subscriber.subscribe("feed", &publisher).to("notes").synced().await?;
    Ok((publisher, subscriber, feed))
}

async fn passes(_: &Context) -> Result {
    Ok(())
}

async fn from_the_future(_: &Context) -> Result {
    Err(Error::new("it ran"))
}

async fn known_bug(_: &Context) -> Result {
    Err(Error::new("the <bug> & \u{1} is there"))
}

async fn wrong_rows(cx: &Context) -> Result {
    let (_, subscriber, _) = notes(cx).await?;
    subscriber.error_of("SELECT 1 / 0").await?;
    subscriber.assert_rows("TABLE notes", &["1|copied", "2|streamed"]).await // wrong_rows fails
}

async fn bad_statement(cx: &Context) -> Result {
    let node = cx.publisher("node").start().await?;
    let raise =
        "DO $$ BEGIN RAISE 'no' USING ERRCODE = '22012', DETAIL = 'why', HINT = 'how'; END $$";
    node.execute(raise).await // bad_statement fails
}

async fn stuck_apply(cx: &Context) -> Result {
    let (publisher, subscriber, feed) = notes(cx).await?;
    subscriber.allow("duplicate key|conflict=insert_exists")?;
    for node in [&subscriber, &publisher] {
        node.execute("INSERT INTO notes VALUES (2, 'clash')").await?;
    }
    feed.wait_for_catchup().await // stuck_apply fails
}

async fn stuck_statement(cx: &Context) -> Result {
    let node = cx.publisher("node").start().await?;
    let holder = node.connect();
    holder.execute("SELECT pg_advisory_lock(1)").await?;
    node.execute("SELECT pg_advisory_lock(1)").await // stuck_statement fails
}

async fn panics(cx: &Context) -> Result {
    let _nodes = cx.pair().await?;
    panic!("on purpose") // panics fails
}

async fn kill_a_backend(node: &Node) -> Result {
    let victim = node.connect();
    kill(Pid::from_raw(victim.value("SELECT pg_backend_pid()").await?), Signal::SIGKILL)?;
    Ok(())
}

/// Every check holds, but the log has what a failed assertion writes.
async fn crashes_unnoticed(cx: &Context) -> Result {
    let node = cx.publisher("node").start().await?;
    let trap =
        r#"COPY (SELECT) TO PROGRAM 'echo "TRAP: failed Assert(\"x\")" >&2; cat >/dev/null'"#;
    node.execute(trap).await?;
    node.assert_rows("SELECT 1", &["1"]).await
}

async fn dies_during_a_wait(cx: &Context) -> Result {
    let (publisher, subscriber) = cx.pair().await?;
    kill_a_backend(&subscriber).await?;
    publisher.wait_until("SELECT false").await // dies_during_a_wait fails
}

async fn changes_the_mode(cx: &Context) -> Result {
    let (_, _, feed) = notes(cx).await?;
    feed.alter(&format!("SET (synchronous_commit = {})", cx.mode().other().setting()))
        .await
        .map(drop)
}

/// With a stopped child, which is the hardest server to get rid of.
async fn hangs(cx: &Context) -> Result {
    let (publisher, subscriber, _) = notes(cx).await?;
    subscriber.hold_wal_writer().await?;
    publisher.wait_until("SELECT 'now it hangs' = ''").await
}

/// Fails if it gets a data directory with anything left from an earlier trial.
async fn dirties_its_node(cx: &Context) -> Result {
    let node = cx.publisher("node").start().await?;
    node.assert_rows("SELECT setting FROM pg_settings WHERE name = 'work_mem'", &["4096"]).await?;
    node.execute_each(&[
        "CREATE ROLE visitor",
        "CREATE TABLE leftover ()",
        "ALTER SYSTEM SET work_mem = '9MB'",
        "SELECT pg_create_logical_replication_slot('leftover', 'pgoutput')",
    ])
    .await?;
    node.create_database("second").await?.execute("CREATE TABLE leftover ()").await?;
    node.connect_to("template1", "postgres").execute("CREATE TABLE leftover ()").await?;
    node.stop().await
}

async fn makes_many_nodes(cx: &Context) -> Result {
    for number in 0..16 {
        cx.publisher(&format!("node_{number}")).start().await?.crash().await?;
    }
    Ok(())
}

async fn is_private(cx: &Context) -> Result {
    use std::os::unix::fs::MetadataExt;
    let node = cx.publisher("node").start().await?;
    node.assert_rows("SHOW listen_addresses", &[""]).await?;
    let sockets = std::fs::metadata(node.value::<String>("SHOW unix_socket_directories").await?)?;
    ensure!(
        sockets.mode() & 0o777 == 0o700,
        "the sockets' directory has mode {:o}",
        sockets.mode()
    );
    ensure!(sockets.uid() != 0, "the server runs as root");
    Ok(())
}

async fn keeps_text_as_text(cx: &Context) -> Result {
    const NASTY: &str = r#"a'b"c\ d=é;--"#;
    let (publisher, subscriber) = cx.pair_with(&[("x.y", NASTY)], &[]).await?;
    publisher.assert_rows("SHOW x.y", &[NASTY]).await?;
    let (source, target) =
        (publisher.create_database(NASTY).await?, subscriber.create_database(NASTY).await?);
    for database in [&source, &target] {
        database.execute("CREATE TABLE notes (body text)").await?;
    }
    source.execute(&format!("INSERT INTO notes VALUES ({})", literal(NASTY))).await?;
    source.execute(&format!("CREATE PUBLICATION {} FOR ALL TABLES", identifier("a b"))).await?;
    let feed = target.subscribe(NASTY, &source).to("a b").with("slot_name", "plain");
    feed.connecting_with("password", NASTY).synced().await?;
    target.assert_rows("TABLE notes", &[NASTY]).await
}

async fn refused_reload(cx: &Context) -> Result {
    let node = cx.publisher("node").start().await?;
    node.set("work_mem", "5MB").reload().await?;
    node.connect().assert_rows("SHOW work_mem", &["5MB"]).await?;
    node.set("shared_buffers", "9MB").reload().await // refused_reload fails
}

/// Linux only. The third of its parallel workers finds no room in the main segment.
async fn keeps_no_queue_outside_its_data_directory(cx: &Context) -> Result {
    let streams_all = [("debug_logical_replication_streaming", "immediate")];
    let (publisher, subscriber) = cx.pair_with(&streams_all, &[]).await?;
    publisher
        .execute("CREATE TABLE notes (id int); CREATE PUBLICATION notes FOR ALL TABLES")
        .await?;
    subscriber.execute("CREATE TABLE notes (id int)").await?;
    let names = ["one", "two", "three"];
    for name in names {
        let feed = subscriber.subscribe(name, &publisher).to("notes").with("streaming", "parallel");
        let feed = feed.with("copy_data", false).synced().await?;
        publisher.execute("INSERT INTO notes VALUES (1)").await?;
        feed.wait_for_catchup().await?;
    }

    let maps = "SELECT string_agg(pg_read_file('/proc/' || pid || '/maps'), '') \
                FROM pg_stat_subscription WHERE leader_pid IS NOT NULL";
    let maps: String = subscriber.value(maps).await?;
    ensure!(!maps.contains("/dev/shm/PostgreSQL."), "a segment can outlive the node:\n{maps}");
    let queues = "SELECT count(*) FROM pg_ls_dir('pg_dynshmem') name \
                  WHERE (pg_stat_file('pg_dynshmem/' || name)).size > 16e6";
    subscriber.assert_rows(queues, &["1"]).await
}

/// Linux only. A process can wake and take a lock just before it is frozen. Here the look that
/// follows the freezing needs a lock of that process. Each look calls the function twice.
async fn holds_a_process_that_blocks_the_look_at_it(cx: &Context) -> Result {
    let node = cx.publisher("node").start().await?;
    let session = node.connect();
    node.execute("SELECT pg_advisory_lock(2)").await?;
    let mut both =
        session.spawn("SELECT pg_advisory_xact_lock(1), pg_advisory_xact_lock(2)").await?;
    both.wait_until_blocked("advisory").await?;
    node.execute(
        "CREATE SEQUENCE calls;
        CREATE FUNCTION pg_stat_get_activity(int) RETURNS SETOF pg_stat_activity AS $$ BEGIN
            IF nextval('calls') = 3 THEN PERFORM pg_advisory_unlock(2), pg_advisory_lock(1); END IF;
            RETURN QUERY TABLE pg_stat_activity;
        END $$ LANGUAGE plpgsql;
        SET search_path = public, pg_catalog",
    )
    .await?;
    let pid = both.pid();
    node.hold(pid).await?;
    node.assert_rows("SELECT currval('calls') > 4", &["t"]).await?;
    both.finish().await?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    ensure!(status.contains("T (stopped)"), "the process is not held:\n{status}");
    Ok(())
}
