use shop::Pay;

pub struct Mailer;

#[bombay::command_bus(effects(Mailer: [Pay]))]
pub struct Kiosk;

fn main() {}
