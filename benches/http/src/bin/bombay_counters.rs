//! Counters as a Bombay service.

use bombay::service::{Jwt, Scope, Service};
use serde::{Deserialize, Serialize};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BENCH: Scope = Scope::new("bench");

#[derive(Serialize, Deserialize)]
struct Add {
    amount: u64,
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum CounterEvent {
    Added { amount: u64 },
}

#[derive(Debug, Default)]
struct Counter(u64);

#[bombay::aggregate(name = "counter", id = String, event = CounterEvent, always_exists)]
impl Counter {
    #[command]
    fn add(&self, Add { amount }: Add) -> CounterEvent {
        CounterEvent::Added { amount }
    }

    #[apply]
    fn apply(&mut self, &CounterEvent::Added { amount }: &CounterEvent) {
        self.0 += amount;
    }
}

#[bombay::command_bus(routes(Counter: [Add]))]
struct Counters;

fn main() -> std::process::ExitCode {
    Service::new("counters", Jwt::secret_from_env("BENCH_SECRET")).mutation::<Add>("add", BENCH).main(Counters::open)
}
