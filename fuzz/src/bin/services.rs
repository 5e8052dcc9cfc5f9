//! Events, rows and commands between services, with one request or reply replaced. The first two bytes say which.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(change) = fuzz::replacing(input) {
        fuzz::run(fuzz::converse(change)).expect("no frame stops a bus");
    }
});
