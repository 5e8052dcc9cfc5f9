//! A transfer as one decision of disintegrate, over the events of both accounts.

use anyhow::{Result, anyhow};
use disintegrate::serde::json::Json;
use disintegrate::{Decision, DecisionError, Event, EventStore, NoSnapshot, StateMutate, StateQuery, StreamQuery};
use disintegrate_postgres::{PgDecisionMaker, PgEventStore, decision_maker};
use serde::{Deserialize, Serialize};
use sqlx::Executor;

use super::{ACCOUNTS, CENTS, CONNECTIONS, OPENING_CENTS, Picking, measure};
use crate::cases::Figures;
use crate::durable::schema::Schema;
use crate::load::{self, Service};

/// One of its functions has a hexadecimal number, which PostgreSQL reads only from version 16 on.
const IN_DECIMAL: &str = "DO $$ BEGIN EXECUTE replace(pg_get_functiondef('event_store_begin_epoch'::regproc), '0xFFFFFFFF', '4294967295'); END $$";

#[derive(Clone, Debug, Event, Serialize, Deserialize)]
enum AccountEvent {
    Deposited {
        #[id]
        account: i64,
        cents: i64,
    },
    Withdrawn {
        #[id]
        account: i64,
        cents: i64,
    },
}

#[derive(Clone, StateQuery, Serialize, Deserialize)]
#[state_query(AccountEvent)]
struct Account {
    #[id]
    account: i64,
    cents: i64,
}

impl StateMutate for Account {
    fn mutate(&mut self, event: AccountEvent) {
        self.cents += match event {
            AccountEvent::Deposited { cents, .. } => cents,
            AccountEvent::Withdrawn { cents, .. } => -cents,
        };
    }
}

#[derive(Clone, Copy)]
struct Transfer(i64, i64);

impl Decision for Transfer {
    type Event = AccountEvent;
    type StateQuery = (Account, Account);
    type Error = &'static str;

    fn state_query(&self) -> (Account, Account) {
        (Account { account: self.0, cents: 0 }, Account { account: self.1, cents: 0 })
    }

    /// Only a withdrawal from the paying account can make the decision wrong.
    fn validation_query<ID: disintegrate::EventId>(&self) -> Option<StreamQuery<ID, AccountEvent>> {
        Some(self.state_query().0.exclude_events(&["Deposited"]))
    }

    fn process(&self, (from, to): &(Account, Account)) -> Result<Vec<AccountEvent>, &'static str> {
        if from.cents < CENTS || to.cents == 0 {
            return Err("an account has too little, or does not exist");
        }
        let Self(from, to) = *self;
        Ok(vec![
            AccountEvent::Withdrawn { account: from, cents: CENTS },
            AccountEvent::Deposited { account: to, cents: CENTS },
        ])
    }
}

struct Bank(PgDecisionMaker<AccountEvent, Json<AccountEvent>, NoSnapshot>);

impl Service for Bank {
    async fn call(&self, _: u64) -> Result<()> {
        let (from, to) = Picking::Evenly.pair()?;
        loop {
            match self.0.make(Transfer(from, to)).await {
                Err(DecisionError::StateStore(error)) if error.downcast_ref().is_some_and(is_conflict) => {}
                made => return made.map(drop).map_err(|error| anyhow!("{error}")),
            }
        }
    }
}

/// It reports a serialization failure as a conflict only if that comes at the commit.
fn is_conflict(error: &disintegrate_postgres::Error) -> bool {
    match error {
        disintegrate_postgres::Error::Database(sqlx::Error::Database(error)) => {
            error.code().as_deref() == Some("40001")
        }
        error => matches!(error, disintegrate_postgres::Error::Concurrency),
    }
}

pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        schema.pool.execute("SET check_function_bodies = off").await?;
        let store = PgEventStore::try_new(schema.pool.clone(), Json::default()).await?;
        schema.pool.execute(IN_DECIMAL).await?;
        for accounts in Vec::from_iter(1..=ACCOUNTS).chunks(1_000) {
            let opened = accounts.iter().map(|&account| AccountEvent::Deposited { account, cents: OPENING_CENTS });
            store.append_without_validation(opened.collect()).await?;
        }
        let mut best = f64::MAX;
        for connections in CONNECTIONS {
            // Without fresh statistics the planner may read all events of a type.
            sqlx::query("ANALYZE event").execute(&schema.pool).await?;
            let pool = schema.another_pool(connections);
            let store = PgEventStore::new_uninitialized(pool.clone(), Json::default());
            best = best.min(measure(Bank(decision_maker(store, NoSnapshot)), connections).await?);
            pool.close().await;
        }
        schema.remove().await?;
        Ok(vec![(Picking::Evenly.workload(), best)])
    })
}
