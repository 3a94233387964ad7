//! Initial table synchronisation, its retries and its cleanup.

use subtap::prelude::*;

use super::support::*;

pub(super) fn cases() -> Vec<Case> {
    vec![
        case!(copy_retries_after_a_conflict).proves(&["004.01", "004.02", "004.03"]),
        case!(two_subscriptions_have_their_own_workers).proves(&["004.04", "004.05"]),
        case!(a_new_table_waits_for_a_refresh).proves(&["004.06", "004.07"]),
        case!(dropping_a_failing_copy_leaves_no_slot).proves(&["004.08"]),
        case!(dropping_a_failing_copy_leaves_no_origin).proves(&["004.09"]).fixed_in(&[
            (14, 21),
            (15, 16),
            (16, 12),
            (17, 8),
            (18, 2),
        ]),
    ]
}

const ROWS: &str = "TABLE stock ORDER BY id";

async fn stocked_pair(cx: &Context) -> Result<(Node, Node)> {
    let (publisher, subscriber) = cx.pair().await?;
    execute_on(&[&publisher, &subscriber], "CREATE TABLE stock (id int PRIMARY KEY, item text)")
        .await?;
    publisher
        .execute("INSERT INTO stock SELECT n, 'item ' || n FROM generate_series(1, 10) n")
        .await?;
    Ok((publisher, subscriber))
}

/// Returns once the copy has failed twice, so it is being retried.
async fn wait_for_failing_copy(subscriber: &Node, mark: LogMark) -> Result {
    let clash = in_one_message(&["ERROR:  duplicate key value", "COPY stock"]);
    let first = subscriber.wait_for_log(mark, &clash).await?;
    subscriber.wait_for_log(first.end(), &clash).await?;
    subscriber.assert_rows("SELECT srsubstate FROM pg_subscription_rel", &["d"]).await
}

async fn copy_retries_after_a_conflict(cx: &Context) -> Result {
    let (publisher, subscriber) = stocked_pair(cx).await?;
    let first = replicate_everything(&publisher, &subscriber).await?;
    subscriber.assert_same_rows(&publisher, ROWS).await?;
    first.drop().await?;

    publisher.execute("INSERT INTO stock SELECT n, 'later' FROM generate_series(11, 20) n").await?;
    let mark = subscriber.log_mark()?;
    let feed = subscriber.subscribe("feed", &publisher).to("everything").create().await?;
    wait_for_failing_copy(&subscriber, mark).await?;
    subscriber.assert_rows("SELECT max(id), count(*) FROM stock", &["10|10"]).await?;

    subscriber.execute("DELETE FROM stock").await?;
    feed.wait_for_sync().await?;
    subscriber.assert_same_rows(&publisher, ROWS).await
}

async fn two_subscriptions_have_their_own_workers(cx: &Context) -> Result {
    let (publisher, subscriber) = stocked_pair(cx).await?;
    let first = replicate_everything(&publisher, &subscriber).await?;
    let second = subscriber.subscribe("second", &publisher).to("everything");
    let second = second.with("copy_data", false).synced().await?;
    let workers = (first.worker_pid().await?, second.worker_pid().await?);
    ensure!(workers.0 != workers.1, "both subscriptions report the worker {}", workers.0);

    first.drop().await?;
    ensure!(second.worker_pid().await? == workers.1, "dropping one stopped the other's worker");
    second.drop().await?;
    assert_no_trace_of_subscriptions(&publisher, &subscriber).await?;

    subscriber.execute("DELETE FROM stock").await?;
    subscriber.subscribe("feed", &publisher).to("everything").synced().await?;
    subscriber.assert_same_rows(&publisher, ROWS).await
}

async fn a_new_table_waits_for_a_refresh(cx: &Context) -> Result {
    let (publisher, subscriber) = stocked_pair(cx).await?;
    let feed = replicate_everything(&publisher, &subscriber).await?;

    execute_on(&[&subscriber, &publisher], "CREATE TABLE latecomer (n int)").await?;
    publisher.execute("INSERT INTO latecomer VALUES (1), (2)").await?;
    publisher.execute("INSERT INTO stock VALUES (11, 'after')").await?;
    feed.wait_for_catchup().await?;
    subscriber.assert_same_rows(&publisher, ROWS).await?;
    subscriber.assert_rows("TABLE latecomer", &[]).await?;

    feed.refresh().await?;
    subscriber.assert_rows("TABLE latecomer ORDER BY n", &["1", "2"]).await?;
    publisher.execute("INSERT INTO latecomer VALUES (3)").await?;
    feed.wait_for_catchup().await?;
    subscriber.assert_rows("TABLE latecomer ORDER BY n", &["1", "2", "3"]).await
}

async fn drop_a_failing_copy(cx: &Context) -> Result<(Node, Node)> {
    let (publisher, subscriber) = stocked_pair(cx).await?;
    subscriber.execute("INSERT INTO stock VALUES (10, 'in the way')").await?;
    let feed = feed_of_everything(&publisher, &subscriber).await?.create().await?;
    wait_for_failing_copy(&subscriber, LogMark::START).await?;
    feed.drop().await?;
    Ok((publisher, subscriber))
}

async fn dropping_a_failing_copy_leaves_no_slot(cx: &Context) -> Result {
    let (publisher, subscriber) = drop_a_failing_copy(cx).await?;
    assert_no_trace_of_subscriptions(&publisher, &subscriber).await?;
    subscriber.assert_rows(ROWS, &["10|in the way"]).await
}

async fn dropping_a_failing_copy_leaves_no_origin(cx: &Context) -> Result {
    let (_, subscriber) = drop_a_failing_copy(cx).await?;
    subscriber.assert_rows("TABLE pg_replication_origin_status", &[]).await
}
