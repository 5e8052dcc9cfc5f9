use shop::*;

#[bombay::command_bus(routes(Order: [Place]))]
pub struct Kiosk {
    pub town: String,
}

fn main() {}
