//! One open connection, and the task that drives it and reads the server's notices.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deadpool_postgres::ClientWrapper;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Config, SimpleQueryMessage, SimpleQueryRow, Socket};

use crate::store::postgres::pool::AttemptError;

pub(in crate::store::postgres) struct Connection {
    pub client: ClientWrapper,
    /// The host's place in the URL's list.
    pub(super) host: usize,
    skipped_standby: Arc<AtomicBool>,
}

impl Connection {
    pub(super) async fn open<T>(config: &Config, tls: T, host: usize) -> Result<Self, tokio_postgres::Error>
    where
        T: MakeTlsConnect<Socket, Stream: Send + 'static>,
    {
        let (client, mut driver) = config.connect(tls).await?;
        let skipped_standby = Arc::new(AtomicBool::new(false));
        let noticed = skipped_standby.clone();
        let task = tokio::spawn(async move {
            while let Some(message) = poll_fn(|task| driver.poll_message(task)).await {
                match message {
                    // The routine's name, unlike the text, is the same in every language.
                    Ok(AsyncMessage::Notice(notice)) if notice.routine() == Some("SyncRepWaitForLSN") => {
                        tracing::warn!("PostgreSQL stopped waiting for its synchronous standby");
                        noticed.store(true, Ordering::Release);
                    }
                    Ok(_) => {}
                    Err(error) => {
                        return tracing::warn!(error = %crate::Error::of_handler(&error), "a connection to PostgreSQL broke");
                    }
                }
            }
        });
        Ok(Self { client: ClientWrapper::new(client, task), host, skipped_standby })
    }

    /// Whether the server was cancelled while it waited for a synchronous standby. It then reports success, with only a
    /// warning, for a commit that a failover may lose. The warning comes before the end of the query's answer.
    pub fn has_skipped_standby(&self) -> bool {
        self.skipped_standby.load(Ordering::Acquire)
    }

    /// Runs `sql` without preparing it, so that any pooler can pass it on, and returns its first row.
    pub(super) async fn row(&self, sql: &str) -> Result<SimpleQueryRow, AttemptError> {
        // The database's default may be serializable, which a standby refuses.
        let sql = format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {sql}");
        let mut messages = self.client.simple_query(&sql).await?.into_iter();
        let row =
            messages.find_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None });
        row.ok_or_else(|| AttemptError::Unavailable("it answered with no row".into()))
    }
}
