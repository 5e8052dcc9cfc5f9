#[bombay::remote_target(service = "billing", name = "account", id = u64)]
pub struct Account;

fn main() {}
