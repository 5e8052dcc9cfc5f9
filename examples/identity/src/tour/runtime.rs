//! The parts of the runtime that lean on the platform: timers, fair turns, restarts and many tasks.

use core::future::ready;
use core::time::Duration;

use bombay::{Actor, BoxError, Context, Entities, EntityOptions, Msg, Reply, Supervision, Supervisor};

use super::{Say, expect, until};

const MOMENT: Duration = Duration::from_millis(20);
const MONTH: Duration = Duration::from_secs(30 * 86_400);

#[derive(Default)]
struct Tally(u32);

#[derive(Msg)]
enum TallyMsg {
    Add,
    AddAfter(Duration),
    /// Keeps its own mailbox busy until the tally is above zero.
    Spin(Reply<()>),
    Fail,
    Get(Reply<u32>),
}

impl Actor for Tally {
    type Msg = TallyMsg;
    type Error = BoxError;

    async fn handle(&mut self, msg: TallyMsg, cx: &mut Context<Self>) -> Result<(), BoxError> {
        match msg {
            TallyMsg::Add => self.0 += 1,
            TallyMsg::AddAfter(delay) => drop(cx.after(delay, TallyMsg::Add)),
            TallyMsg::Spin(reply) if self.0 > 0 => reply.send(()),
            TallyMsg::Spin(reply) => cx.myself().try_tell(TallyMsg::Spin(reply))?,
            TallyMsg::Fail => return Err("told to fail".into()),
            TallyMsg::Get(reply) => reply.send(self.0),
        }
        Ok(())
    }
}

pub async fn exercise(say: &mut impl Say) -> Result<(), BoxError> {
    let supervisor = Supervisor::new(Supervision::one_for_one());
    let tally = supervisor.spawn(|| ready(Ok(Tally::default())));

    // A month overflows a browser's `setTimeout`, and `MAX` overflows any clock.
    for delay in [Duration::MAX, MONTH, MOMENT] {
        tally.tell(TallyMsg::AddAfter(delay)).await?;
    }
    tally.ask(TallyMsg::Spin).await?;
    expect(tally.ask(TallyMsg::Get).await?, 1)?;
    say("a timer fired beside a busy actor, and the later ones did not");

    tally.tell(TallyMsg::Fail).await?;
    expect(tally.ask(TallyMsg::Get).await?, 0)?;
    supervisor.shutdown(MONTH).await;
    say("an actor failed, and was restarted");

    // On a microcontroller, this many fit only if each gives its memory back.
    let tallies =
        Entities::new(EntityOptions::default().max_live(4).idle_after(MOMENT), |_: u16| ready(Ok(Tally::default())));
    for id in 0..1_000 {
        tallies.tell(&id, TallyMsg::Add).await?;
    }
    until("the entities are passivated", || ready(Ok(tallies.live() == 0))).await?;
    say("1000 entities came and went");
    Ok(())
}
