//! The parsers of text and small values that come from outside, each with sound inputs to start from.

use std::fs;
use std::sync::LazyLock;

use bombay::__private::fuzz::{next_tick, read_keys, replay};
use bombay::__private::{LockOf, cbor};
use bombay::blobs::{Blob, BlobId};
use bombay::personal::{KeyService, KeyStore, MasterKey};
use bombay::workflow::Journal;
use bombay::{BoxError, Key, Timestamp};
use ciborium::{Value, cbor};
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::{Moves, Pantry, Restock, Take};
use crate::{SOUND, run};

// These files are built in, which spares a build of the driver and the server that they belong to.
#[path = "../../bombay/src/store/blobs/headers.rs"]
mod headers;
#[path = "../../bombay/src/store/postgres/connect/password_file.rs"]
mod password_file;
#[path = "../../bombay/src/store/postgres/connect/syntax.rs"]
mod syntax;

type Seeds = Result<Vec<Vec<u8>>, BoxError>;

pub struct Parser {
    pub parse: fn(&[u8]),
    pub seeds: fn() -> Seeds,
}

pub const ALL: [Parser; 9] = [
    Parser { parse: page, seeds: cursors },
    Parser { parse: keys, seeds: || texts(&["~~a%2F/-1/~", "2007-03-16", "2007-03-16T11:00:00Z", "a\0\0\x01b\0\0c"]) },
    Parser {
        parse: names, seeds: || texts(&[&"07".repeat(16), &"07".repeat(32), "image/svg+xml; a=b", "Zoë ßmith"])
    },
    Parser { parse: cron, seeds: || texts(&["0 9 * * MON-FRI|Europe/Rome|2030-03-30T00:00:00Z", "*/5 2 L * *|UTC|0"]) },
    Parser { parse: postgres, seeds: || texts(&["postgres://u:p@a/d?user=%20", r"a='b\'' c=d", r"*:1:d:u:p\:q"]) },
    Parser { parse: journal, seeds: || Ok(vec![SOUND.journal.clone()]) },
    Parser { parse: schema_lock, seeds: lock_lines },
    Parser { parse: |slot| key_files(slot, &[]), seeds: || Ok(vec![TOKEN_KEY.clone()]) },
    Parser { parse: |slot| key_files(&TOKEN_KEY, slot), seeds: erasures },
];

fn texts(texts: &[&str]) -> Seeds {
    Ok(texts.iter().map(|text| text.as_bytes().into()).collect())
}

async fn stocked() -> Pantry {
    let pantry = crate::empty_pantry().await;
    for shelf in ["a", "b c", "d"] {
        pantry.ask(&shelf.to_owned(), Take(0)).await.expect("a sound command");
    }
    pantry
}

/// A cursor in GraphQL is one of these that leads forwards.
fn page(bytes: &[u8]) {
    let cursor = String::from_utf8_lossy(bytes).into_owned().into();
    run(async {
        let pantry = stocked().await;
        let moves = pantry.view::<Moves>().caught_up();
        let (by_count, found) = (|| moves.by(Moves::BY_COUNT), moves.by(Moves::BY_NAME.search("b")));
        for query in [by_count(), by_count().descending(), found, moves.by_key(..)] {
            let _ = query.page(Some(&cursor), 1).await;
        }
        pantry.shutdown().await.expect("a sound bus shuts down");
    });
}

fn cursors() -> Seeds {
    run(async {
        let (pantry, mut cursors) = (stocked().await, Vec::new());
        let moves = pantry.view::<Moves>().caught_up();
        for query in [moves.by(Moves::BY_COUNT), moves.by(Moves::BY_COUNT).descending(), moves.by_key(..)] {
            let second = query.page(query.page(None, 1).await?.next.as_ref(), 1).await?;
            cursors.extend([second.next, second.previous].iter().flatten().map(|cursor| cursor.to_string().into()));
        }
        Ok(cursors)
    })
}

fn keys(bytes: &[u8]) {
    key::<(String, i32, Option<Option<String>>)>(bytes);
    key::<((String, bool), (String, u128))>(bytes);
    key::<Timestamp>(bytes);
    key::<jiff::Timestamp>(bytes);
    key::<jiff::civil::Date>(bytes);
    key::<chrono::DateTime<chrono::Utc>>(bytes);
    key::<chrono::NaiveDate>(bytes);
    key::<time::OffsetDateTime>(bytes);
    key::<time::Date>(bytes);
}

/// A key that has been read or parsed must come back from its own bytes and from its own text.
fn key<K: Key>(bytes: &[u8]) {
    for key in [K::read(bytes), K::parse(&String::from_utf8_lossy(bytes))].into_iter().flatten() {
        let mut written = Vec::new();
        key.write(&mut written);
        assert_eq!((K::read(&written), K::parse(&key.text())), (Some(key.clone()), Some(key)));
    }
}

fn names(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    let _ = (text.parse::<BlobId>(), text.parse::<MasterKey>(), text.parse::<Timestamp>().map(|time| time.to_string()));
    let _ = (Blob::of(text, text, &[]).has_type("image/*"), Moves::BY_NAME.search(text));
    assert!(headers::attachment(text).bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()));
}

fn cron(bytes: &[u8]) {
    if let [pattern, zone, after] = String::from_utf8_lossy(bytes).split('|').collect::<Vec<_>>()[..] {
        let after = Key::parse(after).unwrap_or(Timestamp::UNIX_EPOCH);
        assert!(next_tick(pattern, zone, after).ok().is_none_or(|tick| tick > after));
    }
}

fn postgres(bytes: &[u8]) {
    let _ = syntax::split(&String::from_utf8_lossy(bytes), |key| key == "user");
    let _ = password_file::find(bytes, ["a", "1", "d", "u"]);
}

fn journal(bytes: &[u8]) {
    let _ = Journal::from_bytes(bytes).map(|journal| (journal.to_string(), replay::<Restock>(&journal)));
}

fn schema_lock(bytes: &[u8]) {
    let _ = LockOf::bus::<Pantry>().check(&String::from_utf8_lossy(bytes), true);
}

fn lock_lines() -> Seeds {
    let (lock, _) = LockOf::bus::<Pantry>().check("", true)?;
    texts(&Vec::from_iter(lock.lines().chain([r#"{"try": {"a": [1, "b"]}}"#])))
}

static MASTER: LazyLock<MasterKey> = LazyLock::new(|| "07".repeat(32).parse().expect("a sound key"));

/// The content of the slot that a key store is opened with.
static TOKEN_KEY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let wrapped = run(MASTER.wrap(&[0; 16], &[1; 64])).expect("a sound key");
    let slot = cbor!([Value::Bytes(vec![0; 16]), { "Wrapped" => Value::Bytes(wrapped) }]);
    cbor::encode(&slot.expect("a value")).expect("a sound value")
});

fn erasures() -> Seeds {
    Ok(vec![cbor::encode(&cbor!({ "id" => Value::Bytes(vec![1; 16]), "tenant" => "north", "subject" => "jar/1" })?)?])
}

/// Each file gets its content once as a slot with the right hash, which no mutation would find, and once as it is.
fn key_files(key: &[u8], erasure: &[u8]) {
    let directory = std::env::current_exe().expect("a path").with_extension("keys");
    fs::create_dir_all(&directory).expect("a directory");
    for (name, slot_bytes, content) in [("000", 512, key), ("forgotten", 1_024, erasure)] {
        let mut slot = content.to_vec();
        slot.resize(slot_bytes - 8, 0);
        fs::write(directory.join(name), [&xxh3_64(&slot).to_be_bytes()[..], &slot, content].concat()).expect("a file");
    }
    let _ = run(read_keys(&KeyStore::directory(directory, MASTER.clone())));
}
