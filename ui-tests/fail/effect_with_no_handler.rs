use shop::Pay;

pub struct Mailer;

impl bombay::Target for Mailer {
    const NAME: &str = "mailer";
    type Id = u64;
    type Refusal = bombay::Never;
}

#[bombay::command_bus(effects(Mailer: [Pay]))]
pub struct Kiosk;

fn main() {}
