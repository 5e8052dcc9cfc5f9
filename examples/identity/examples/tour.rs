//! The tour on an operating system, under either feature.

// ANCHOR: main
#[tokio::main]
async fn main() -> Result<(), bombay::BoxError> {
    identity::tour::run(|line: &str| println!("{line}")).await
}
// ANCHOR_END: main
