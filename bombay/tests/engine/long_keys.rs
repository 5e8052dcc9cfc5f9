//! An import of keys that are longer than any that Bombay writes.

use std::io::Cursor;

use bombay::Error;
use ciborium::{Value, cbor};

use crate::site::{Site, run};

/// An export of one row and one event, whose key and stream name have these lengths and do not compress.
fn export(key: usize, stream: usize) -> Cursor<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = |length| Value::Bytes((0..length).map(|_| random.u8(..)).collect());
    let (mut export, mut hash) = (b"bombay export\n\0\0\0\x01".to_vec(), xxhash_rust::xxh3::Xxh3::new());
    let mut write = |frame: Value| {
        let mut encoded = Vec::new();
        ciborium::into_writer(&frame, &mut encoded).unwrap();
        export.extend((encoded.len() as u32).to_be_bytes().iter().chain(&encoded));
        hash.update(&encoded);
        hash.digest()
    };
    let (stream, body, key, value) = (bytes(stream), bytes(1), bytes(key), bytes(1));
    write(cbor!({ "Record" => { "position" => 1, "stream" => stream, "version" => 1, "body" => body } }).unwrap());
    let hash = write(cbor!({ "Cell" => ["Rows", key, value] }).unwrap());
    write(cbor!({ "End" => hash }).unwrap());
    Cursor::new(export)
}

#[test]
fn postgres_names_a_key_that_its_index_cannot_hold_and_stores_nothing() {
    run(async {
        let site = Site::postgres();
        for (key, stream) in [(4_096, 9), (9, 2_681)] {
            let refused = site.store.import(export(key, stream)).await.unwrap_err();
            let words = format!("a key of {} bytes, and PostgreSQL takes at most 2680", key.max(stream));
            assert!(matches!(&refused, Error::Invalid(text) if text.contains(&words)), "{refused}");
        }
        site.store.import(export(2_680, 2_680)).await.unwrap();
        let embedded = Site::fjall();
        embedded.store.import(export(4_096, 4_096)).await.unwrap();
    });
}
