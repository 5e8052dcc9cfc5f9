//! A first actor: `cargo run -p lessons --bin counter`.

// ANCHOR: messages
use std::convert::Infallible;

use bombay::{Actor, BoxError, Context, Msg, Reply};

#[derive(Msg)]
enum CounterMsg {
    Add(u64),
    Get(Reply<u64>),
}
// ANCHOR_END: messages

// ANCHOR: actor
#[derive(Default)]
struct Counter {
    total: u64,
}

impl Actor for Counter {
    type Msg = CounterMsg;
    type Error = Infallible;

    async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            CounterMsg::Add(amount) => self.total += amount,
            CounterMsg::Get(reply) => reply.send(self.total),
        }
        Ok(())
    }
}
// ANCHOR_END: actor

// ANCHOR: main
#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let counter = bombay::spawn(Counter::default());
    counter.tell(CounterMsg::Add(2)).await?;
    counter.tell(CounterMsg::Add(3)).await?;
    println!("the total is {}", counter.ask(CounterMsg::Get).await?);

    counter.stop();
    if let Err(refused) = counter.tell(CounterMsg::Add(4)).await {
        println!("{refused}");
    }
    println!("the counter {}", counter.stopped().await);
    Ok(())
}
// ANCHOR_END: main
