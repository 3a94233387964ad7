//! Comparing a query's rows with the expected ones, now or in due course.

use super::{Probe, Session};
use crate::error::{Error, Result, located};
use crate::sql::diff;

impl Session {
    /// Fails unless the query gives exactly these rows, in this order, written as
    /// [`Row`](crate::Row) prints them.
    #[track_caller]
    pub fn assert_rows(&self, sql: &str, expected: &[&str]) -> impl Future<Output = Result> {
        located(async { self.compare(sql, &owned(expected), "").await })
    }

    /// Fails unless the query gives the same rows here as in `source`. No rows in `source` is a
    /// failure too, since two empty results would prove nothing.
    #[track_caller]
    pub fn assert_same_rows(&self, source: &Session, sql: &str) -> impl Future<Output = Result> {
        located(async move {
            let (name, expected) = (&source.cluster().name, source.lines(sql).await?);
            if expected.is_empty() {
                return Err(
                    Error::new(format!("{name} has no rows to compare with")).with("query", sql)
                );
            }
            self.compare(sql, &expected, &format!(", compared with {name}")).await
        })
    }

    /// Waits until the query gives exactly these rows. An SQL error ends the wait.
    #[track_caller]
    pub fn wait_for_rows(&self, sql: &str, expected: &[&str]) -> impl Future<Output = Result> {
        located(async move {
            let expected = owned(expected);
            let probe = async || {
                let actual = self.lines(sql).await?;
                if actual == expected {
                    return Ok(Probe::Done(()));
                }
                self.hurry_table_syncs().await;
                Ok(Probe::Seen(diff(&expected, &actual)))
            };
            let query = sql.split_whitespace().collect::<Vec<_>>().join(" ");
            self.sandbox().poll(&format!("rows on {}: {query}", self.cluster().name), probe).await
        })
    }

    /// Waits until the query gives one row that says true.
    #[track_caller]
    pub fn wait_until(&self, sql: &str) -> impl Future<Output = Result> {
        self.wait_for_rows(sql, &["t"])
    }

    async fn lines(&self, sql: &str) -> Result<Vec<String>> {
        Ok(self.rows(sql).await?.iter().map(ToString::to_string).collect())
    }

    async fn compare(&self, sql: &str, expected: &[String], against: &str) -> Result {
        let actual = self.lines(sql).await?;
        if actual == expected {
            return Ok(());
        }
        let evidence = format!("{sql}\n{}", diff(expected, &actual));
        Err(Error::new(format!("wrong rows on {}{against}", self.cluster().name))
            .with("query", evidence))
    }
}

fn owned(rows: &[&str]) -> Vec<String> {
    rows.iter().map(|&row| row.to_owned()).collect()
}
