//! An actor that does as it is told and writes down what happens to it.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::platform::BoxFuture;
use bombay::{Actor, ActorRef, Answer, Context, Exit, Reply, SpawnOptions, StopReason};
use bombay_macros::Msg;

pub const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn write(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn probe(&self, name: impl ToString) -> Probe {
        Probe { name: name.to_string(), log: self.clone(), sum: 0, kept: Vec::new(), on_stop: None }
    }
}

pub struct Probe {
    pub name: String,
    pub log: Log,
    pub sum: u32,
    pub kept: Vec<Reply<u32>>,
    pub on_stop: Option<BoxFuture<'static, ()>>,
}

type Script = Box<dyn for<'a> FnOnce(&'a mut Probe, &'a mut Context<Probe>) -> BoxFuture<'a, ()> + Send>;

#[derive(Msg)]
pub enum Do {
    #[msg(from)]
    Add(u32),
    Sum(Reply<u32>),
    /// Keeps the port, unanswered.
    Keep(Reply<u32>),
    /// Stays in the handler until the `Reply` of this answer is used or dropped.
    Hold(Answer<()>),
    Fail,
    Panic,
    Run(Script),
}

impl Do {
    pub fn run(
        script: impl for<'a> FnOnce(&'a mut Probe, &'a mut Context<Probe>) -> BoxFuture<'a, ()> + Send + 'static,
    ) -> Self {
        Self::Run(Box::new(script))
    }

    pub fn with(script: impl FnOnce(&mut Probe, &mut Context<Probe>) + Send + 'static) -> Self {
        Self::run(|probe, cx| Box::pin(async { script(probe, cx) }))
    }

    pub fn number(self) -> u32 {
        self.try_into().unwrap_or(u32::MAX)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("broken")]
pub struct Broken;

impl Actor for Probe {
    type Msg = Do;
    type Error = Broken;
    const INLINE: bool = super::INLINE;

    async fn on_start(&mut self, _: &mut Context<Self>) -> Result<(), Broken> {
        self.log.write(format!("{} starts", self.name));
        Ok(())
    }

    async fn handle(&mut self, msg: Do, cx: &mut Context<Self>) -> Result<(), Broken> {
        match msg {
            Do::Add(number) => {
                self.sum += number;
                self.log.write(format!("{} {number}", self.name));
            }
            Do::Sum(reply) => reply.send(self.sum),
            Do::Keep(reply) => self.kept.push(reply),
            Do::Hold(release) => drop(release.await),
            Do::Fail => return Err(Broken),
            Do::Panic => std::panic::resume_unwind(Box::new("on purpose")),
            Do::Run(script) => script(self, cx).await,
        }
        Ok(())
    }

    async fn on_exit(&mut self, exit: &Exit, _: &mut Context<Self>) -> Result<(), Broken> {
        self.log.write(format!("{} hears: {}", self.name, exit.reason));
        Ok(())
    }

    async fn on_stop(&mut self, reason: &StopReason) {
        if let Some(last) = self.on_stop.take() {
            last.await;
        }
        self.log.write(format!("{} {reason}", self.name));
    }
}

/// Lets every other task run until it has to wait. A sleep does that, because a paused clock advances only then.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Fails, instead of hanging, if `future` never ends.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(3600 * SECOND, future).await.expect("it would wait for ever")
}

/// Polls `future` once, and asserts that it is pending.
pub async fn begin(future: &mut (impl Future + Unpin)) {
    let poll = std::future::poll_fn(|task| std::pin::Pin::new(&mut *future).poll(task).is_pending().into());
    assert!(poll.await, "it did not wait");
}

/// Keeps `actor` in its handler until the port returned is dropped.
pub async fn hold(actor: &ActorRef<Probe>) -> Reply<()> {
    let (release, held) = Reply::channel();
    actor.tell(Do::Hold(held)).await.unwrap();
    settle().await;
    release
}

impl Log {
    /// A start function for a supervisor.
    pub fn starter(&self, name: &'static str) -> impl Fn() -> Ready<Result<Probe, Broken>> + Clone + use<> {
        let log = self.clone();
        move || ready(Ok(log.probe(name)))
    }

    pub fn spawn(&self, name: &str, capacity: usize) -> ActorRef<Probe> {
        bombay::spawn_with(SpawnOptions::default().mailbox(capacity), ready(Ok(self.probe(name))))
    }

    pub fn dead_letters_of(&self, actor: &ActorRef<Probe>) {
        let log = self.clone();
        actor.on_dead_letter(move |message, _| log.write(format!("dead {}", message.number())));
    }
}
