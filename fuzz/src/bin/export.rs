//! An import of any bytes, and a bus on whatever it accepts.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fuzz::run(async {
        let store = bombay::Store::memory();
        if store.import(std::io::Cursor::new(input)).await.is_ok() {
            let _ = fuzz::exercise(store, fuzz::sound_keys(|_| {}).await).await;
        }
    });
});
