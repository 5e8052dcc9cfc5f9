//! Any bytes as a frame from a client or a node, and as a node's answer.

#![no_main]

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    fuzz::run(async {
        let pantry = fuzz::empty_pantry().await;
        bombay::__private::fuzz::receive(&pantry, frame).await.expect("every frame gets a readable answer");
    });
});
