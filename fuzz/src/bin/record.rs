//! A bus on a store in which one record, stream name, key or value is replaced. The first two bytes say which.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(change) = fuzz::replacing(input) else { return };
    fuzz::run(async {
        let (store, keys) = fuzz::sound_stores(change).await;
        let _ = fuzz::exercise(store, keys).await;
    });
});
