//! A workflow of three steps as a Bombay service. Each step is an effect that doubles a number.

use bombay::service::{Jwt, Scope, Service};
use bombay::workflow::{Failed, Flow};
use bombay::{EffectError, Never};
use serde::{Deserialize, Serialize};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Serialize, Deserialize)]
struct Double(u64);

struct Calculator;

#[bombay::effects(name = "calculator", id = String)]
impl Calculator {
    #[effect]
    async fn double(&self, _: String, Double(value): Double) -> Result<u64, EffectError<Never>> {
        Ok(2 * value)
    }
}

#[bombay::workflow(name = "order", sends(Calculator: [Double]))]
async fn order(flow: Flow<Order>, key: String, mut value: u64) -> Result<u64, Failed> {
    for _ in 0..3 {
        value = flow.ask(&key, Double(value)).await?;
    }
    Ok(value)
}

#[bombay::command_bus(effects(Calculator: [Double]), workflows(Order))]
struct Orders;

fn main() -> std::process::ExitCode {
    Service::new("orders", Jwt::secret_from_env("BENCH_SECRET"))
        .workflow::<Order>("order", Scope::new("bench"))
        .main(|options| Orders::open(options, Calculator))
}
