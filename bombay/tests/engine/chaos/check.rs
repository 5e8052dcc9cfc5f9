//! Compares what the nodes were told with what the store holds.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bombay::testing::TestClock;
use bombay::{Recorded, Timestamp};

use super::node::Line;
use super::rig::Rig;
use crate::bank::*;

/// Triggers that note, beside each event, which leases its writer held at that moment.
pub fn audit(schema: &str) -> String {
    format!(
        "CREATE TABLE names (id bigint, name text);
         CREATE TABLE audit (position bigint, stream bytea, held smallint[]);
         CREATE FUNCTION name_node() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO {schema}.names VALUES (new.id, current_setting('application_name')); RETURN new;
         END $$;
         CREATE FUNCTION note_leases() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO {schema}.audit SELECT position, stream, ARRAY(
                 SELECT partition FROM {schema}.leases
                 WHERE holder IN (SELECT id FROM {schema}.names WHERE name = current_setting('application_name'))
             ) FROM added WHERE version > 0;
             RETURN NULL;
         END $$;
         CREATE TRIGGER named AFTER INSERT ON nodes FOR EACH ROW EXECUTE FUNCTION name_node();
         CREATE TRIGGER noted AFTER INSERT ON log REFERENCING NEW TABLE added FOR EACH STATEMENT EXECUTE FUNCTION note_leases();"
    )
}

pub async fn violations(rig: &Rig) -> Vec<String> {
    let clock = TestClock::at(Timestamp::UNIX_EPOCH + bombay::__private::platform::unix_time());
    let (bank, mut found) = (rig.schema.site().bank_with(|options| options.clock(&clock)).await, Vec::new());
    clock.run_for(&bank, Duration::from_hours(1)).await.unwrap();
    let history: Vec<Line> = rig.history.lock().unwrap().iter().map(|(_, line)| line.clone()).collect();

    let (sql, mut streams) = (rig.sql().await, HashMap::new());
    for row in sql.query("SELECT position, stream, held FROM audit", &[]).await.unwrap() {
        let (position, stream, held): (i64, &[u8], Vec<i16>) = (row.get(0), row.get(1), row.get(2));
        if !held.contains(&((xxhash_rust::xxh3::xxh3_64(stream) % 64) as i16)) {
            found.push(format!("the node that wrote position {position} did not hold its lease"));
        }
        if let Some(account) =
            stream.strip_prefix(b"aaccount\0").map(|account| String::from_utf8(account.into()).unwrap())
            && !streams.contains_key(&account)
        {
            streams.insert(account.clone(), bank.history::<Account>(&account).await.unwrap());
        }
    }
    for (account, events) in &streams {
        check_stream(&bank, account, events, &mut found).await;
    }
    check_answers(&history, &streams, &mut found);
    found.extend(bank.letters().await.iter().map(|letter| format!("a dead letter: {letter}")));
    println!(
        "checked {} lines of history against {} events of accounts",
        history.len(),
        streams.values().map(Vec::len).sum::<usize>()
    );
    bank.shutdown().await.unwrap();
    found
}

async fn check_stream(bank: &Bank, account: &String, events: &[Recorded<Account>], found: &mut Vec<String>) {
    let ids: BTreeSet<_> = events.iter().map(|event| event.metadata.command_id().unwrap().as_str()).collect();
    if ids.len() != events.len() {
        found.push(format!("a command was applied twice to {account}"));
    }
    if !events.iter().map(|event| event.version.get()).eq(1..=events.len() as u64)
        || !events.is_sorted_by(|a, b| a.metadata.hlc() < b.metadata.hlc())
    {
        found.push(format!("the stream of {account} is forked or out of order"));
    }
    if bank.view::<Statement>().get(account).await.unwrap().unwrap_or_default().events != events.len() as u64 {
        found.push(format!("the projection's row for {account} differs from a fresh fold"));
    }
    for event in events {
        if let AccountEvent::Instructed(Some(key), _) = &event.event
            && let rang @ (0 | 2..) = bank.history::<Journal>(key).await.unwrap().len()
        {
            found.push(format!("the deadline {key} took effect {rang} times"));
        }
    }
}

fn check_answers(history: &[Line], streams: &HashMap<String, Vec<Recorded<Account>>>, found: &mut Vec<String>) {
    let mut deposits = HashMap::<_, Vec<Timestamp>>::new();
    for line in history {
        let Line::Acknowledged { account, id, version, is_deposit, answered, .. } = line else { continue };
        let stored = streams.get(account).and_then(|events| events.get(*version as usize - 1)?.metadata.command_id());
        if stored.is_none_or(|stored| stored.as_str() != id) {
            found.push(format!("{id} was acknowledged as version {version} of {account}, which is {stored:?}"));
        }
        deposits.entry(account).or_default().extend(is_deposit.then_some(*answered));
    }
    for line in history {
        if let Line::Read { account, balance, sent } = line
            && *balance < deposits.get(account).into_iter().flatten().filter(|answered| *answered < sent).count() as u64
        {
            found.push(format!("a read of {account} missed a deposit that had been acknowledged"));
        }
    }
}
