use shop::Pay;

#[bombay::remote_target(service = "billing", name = "account", id = u64)]
#[command(Pay)]
pub struct Account;

#[bombay::command_bus(effects(Account: [Pay]))]
pub struct Kiosk;

fn main() {}
