//! Supervised workers: `cargo run -p lessons --bin workers`.

use std::num::ParseIntError;
use std::time::Duration;

use bombay::{Actor, BoxError, Context, Msg, Pool, Reply, Supervision, Supervisor};

struct Worker;

#[derive(Msg)]
enum WorkerMsg {
    Square(&'static str, Reply<u64>),
}

impl Actor for Worker {
    type Msg = WorkerMsg;
    type Error = ParseIntError;

    async fn handle(&mut self, msg: WorkerMsg, _: &mut Context<Self>) -> Result<(), ParseIntError> {
        let WorkerMsg::Square(text, reply) = msg;
        // An error ends this incarnation, as a panic would.
        let number: u32 = text.parse()?;
        reply.send(u64::from(number).pow(2));
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // ANCHOR: restart
    let policy = Supervision::one_for_one().budget(2, Duration::from_secs(60));
    let supervisor = Supervisor::new(policy);
    let worker = supervisor.spawn(|| async { Ok(Worker) });

    // All three are sent at once. The last waits in the mailbox while the worker restarts.
    let square = |text| worker.ask(move |reply| WorkerMsg::Square(text, reply));
    let (before, bad, after) = tokio::join!(biased; square("3"), square("three"), square("4"));
    println!("3 squared is {}", before?);
    if let Err(error) = bad {
        println!("three squared: {error}");
    }
    println!("4 squared is {}, from the next incarnation", after?);
    // ANCHOR_END: restart

    // ANCHOR: pool
    let pool = Pool::new(&supervisor, 4, || async { Ok(Worker) });
    for text in ["5", "6"] {
        let square = pool.pick().ask(|reply| WorkerMsg::Square(text, reply)).await?;
        println!("{text} squared is {square}, from the pool");
    }
    // ANCHOR_END: pool

    // ANCHOR: give_up
    // The budget allows one more restart. At the failure after that, the supervisor stops all its children.
    let _ = (square("four").await, square("five").await);
    println!("the supervisor {}", supervisor.stopped().await);
    // ANCHOR_END: give_up
    Ok(())
}
