//! Another crate's cases, with both commit modes, `cargo test` and all of subtap's commands.
//!
//! Try it with `cargo run --example own_cases`, or `cargo test --example own_cases`.
//! `docs/own-cases.md` has the manifest for a crate of its own.

use std::process::ExitCode;

use subtap::prelude::*;

/// A trigger is how many extensions take part in apply.
async fn a_replica_trigger_sees_each_row_once(cx: &Context) -> Result {
    let (publisher, subscriber) = cx.pair().await?;
    for node in [&publisher, &subscriber] {
        node.execute("CREATE TABLE orders (id int PRIMARY KEY)").await?;
    }
    subscriber
        .execute(
            "CREATE TABLE audit (id int, commit_mode text);
            CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO public.audit VALUES (NEW.id, current_setting('synchronous_commit'));
                RETURN NULL;
            END $$;
            CREATE TRIGGER audit AFTER INSERT ON orders FOR EACH ROW EXECUTE PROCEDURE audit();
            ALTER TABLE orders ENABLE REPLICA TRIGGER audit",
        )
        .await?;
    publisher.execute("CREATE PUBLICATION orders FOR TABLE orders").await?;
    let feed = subscriber.subscribe("feed", &publisher).to("orders").synced().await?;

    publisher.execute("INSERT INTO orders VALUES (7)").await?;
    feed.wait_for_catchup().await?;
    subscriber.assert_rows("TABLE audit", &[&format!("7|{}", cx.mode().setting())]).await
}

fn main() -> ExitCode {
    let suites = vec![Suite::new("audit", vec![case!(a_replica_trigger_sees_each_row_once)])];
    if cfg!(test) { subtap::test_main(suites) } else { subtap::cli_main(suites) }
}
