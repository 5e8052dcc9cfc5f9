//! Timers, streams and background work: tasks that send to an actor and end with its incarnation.
//!
//! A job is an ordinary sender, so it waits for room in the mailbox. It does not keep the actor alive.

use core::fmt;
use core::future::poll_fn;
use core::pin::pin;
use core::time::Duration;

use futures_core::Stream;

use crate::mailbox::Mailbox;
use crate::platform::{self, Mutex, Shared, Stopwatch, catch_panic_async};
use crate::{Actor, Answer, Context, MaybeSend, Msg, Reply, StopReason, Tell};

/// A handle to a timer, an attached stream or background work that an actor has started. Dropping the handle does not
/// cancel the job.
///
/// A job ends when its actor stops or restarts. The actor fails if one of its jobs panics, or if it starts more than
/// 65,536 jobs at once.
///
/// See [`Context::after`] for an example.
#[derive(Clone)]
pub struct Job(Shared<Mutex<Option<Reply<()>>>>);

impl Job {
    /// Ends the job at its next await. A message that it has sent already still arrives.
    pub fn cancel(&self) {
        let running = self.0.lock().take();
        drop(running);
    }

    /// Whether the job has finished or was cancelled.
    pub fn is_over(&self) -> bool {
        self.0.lock().as_ref().is_none_or(Reply::is_abandoned)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("over", &self.is_over()).finish()
    }
}

/// Sends a job's messages to its actor. Each method returns `None` once the job should end, because it was cancelled or
/// the mailbox refused a message.
struct JobSender<A: Actor> {
    mailbox: Shared<Mailbox<A>>,
    cancelled: Answer<()>,
}

impl<A: Actor> JobSender<A> {
    fn wait<F: Future>(&mut self, future: F) -> impl Future<Output = Option<F::Output>> {
        platform::unless_cancelled(&mut self.cancelled, future)
    }

    async fn send(&mut self, message: A::Msg) -> Option<()> {
        platform::unless_cancelled(&mut self.cancelled, Tell::new(&*self.mailbox, message.pack())).await?.ok()
    }
}

impl<A: Actor> Context<A> {
    /// Sends `message` to this actor after `delay`.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum SessionMsg { Touch, Expire }
    /// # struct Session { timer: Option<Job> }
    /// # impl Actor for Session { type Msg = SessionMsg; type Error = BoxError;
    /// async fn handle(&mut self, msg: SessionMsg, cx: &mut Context<Self>) -> Result<(), BoxError> {
    ///     if let Some(timer) = self.timer.take() {
    ///         timer.cancel();
    ///     }
    ///     match msg {
    ///         SessionMsg::Touch => self.timer = Some(cx.after(Duration::from_secs(60), SessionMsg::Expire)),
    ///         SessionMsg::Expire => cx.stop(),
    ///     }
    ///     Ok(())
    /// }
    /// # }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), BoxError> {
    /// # let session = bombay::spawn(Session { timer: None });
    /// # session.tell(SessionMsg::Touch).await?;
    /// # assert!(!session.stopped().await.is_failure());
    /// # Ok(()) }
    /// ```
    pub fn after(&mut self, delay: Duration, message: A::Msg) -> Job {
        let clock = Stopwatch::start();
        self.background(async move {
            platform::sleep(delay.saturating_sub(clock.elapsed())).await;
            message
        })
    }

    /// Sends the message that `tick` returns to this actor once every `period`, starting one period from now. A period
    /// shorter than a millisecond is raised to a millisecond. Ticks that fall due while the mailbox is full are
    /// skipped.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # fn on_start(cx: &mut Context<Counter>) {
    /// cx.every(Duration::from_secs(1), || CounterMsg::Add(1));
    /// cx.attach(futures_util::stream::iter([CounterMsg::Add(2), CounterMsg::Add(3)]));
    /// # async fn fetch_amount() -> u64 { 4 }
    /// cx.background(async { CounterMsg::Add(fetch_amount().await) });
    /// # }
    /// # fn main() {}
    /// ```
    pub fn every(&mut self, period: Duration, mut tick: impl FnMut() -> A::Msg + MaybeSend + 'static) -> Job {
        let (clock, period) = (Stopwatch::start(), period.max(Duration::from_millis(1)));
        self.start_job(move |mut sender| async move {
            let mut due = period;
            loop {
                sender.wait(platform::sleep(due.saturating_sub(clock.elapsed()))).await?;
                sender.send(tick()).await?;
                let now = clock.elapsed().max(due);
                due = (now - Duration::from_nanos_u128(now.as_nanos() % period.as_nanos())).saturating_add(period);
            }
        })
    }

    /// Sends each item of `stream` to this actor. The stream is read only as fast as the mailbox has room for its
    /// items.
    ///
    /// See [`every`](Self::every) for an example.
    pub fn attach(&mut self, stream: impl Stream<Item: Into<A::Msg> + MaybeSend> + MaybeSend + 'static) -> Job {
        self.start_job(|mut sender| async move {
            let mut stream = pin!(stream);
            loop {
                let item = sender.wait(poll_fn(|task| stream.as_mut().poll_next(task))).await??;
                sender.send(item.into()).await?;
            }
        })
    }

    /// Runs `work` while this actor goes on handling messages, and sends the result to this actor as a message.
    ///
    /// See [`every`](Self::every) for an example.
    pub fn background(&mut self, work: impl Future<Output = A::Msg> + MaybeSend + 'static) -> Job {
        self.start_job(|mut sender| async move {
            let message = sender.wait(work).await?;
            sender.send(message).await
        })
    }

    fn start_job<F>(&mut self, body: impl FnOnce(JobSender<A>) -> F) -> Job
    where
        F: Future<Output = Option<()>> + MaybeSend + 'static,
    {
        let (running, cancelled) = Reply::channel();
        let job = Job(Shared::new(Mutex::new(Some(running))));
        let mailbox = self.inbox.mailbox.clone();
        let body = catch_panic_async(body(JobSender { mailbox: mailbox.clone(), cancelled }));
        match self.children().add_job(&job) {
            Ok(token) => platform::spawn(async move {
                if let Err(panic) = body.await {
                    mailbox.interrupt(&StopReason::failed(panic));
                }
                drop(token);
            }),
            Err(limit) => self.fail_on_limit(limit),
        }
        job
    }
}
