//! A bus on a store in which one record, stream name, key or value is replaced. The first byte says which.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [index, bytes @ ..] = input else { return };
    fuzz::run(async {
        let sound = fuzz::sound_store().await;
        let store = bombay::__private::fuzz::rewrite(&sound, |number, part| {
            if number == usize::from(*index) {
                *part = bytes.to_vec();
            }
        });
        let _ = fuzz::exercise(store.await.expect("a copy in memory")).await;
    });
});
