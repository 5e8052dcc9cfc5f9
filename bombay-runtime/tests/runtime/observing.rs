//! Spans and metrics.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use bombay::{ActorRef, Reply, Supervision, Supervisor};
use metrics::atomics::AtomicU64;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use tracing::{Instrument, Span, info_span};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

use super::probe::{Do, Log, Probe, SECOND, hold, soon};

#[tokio::test(start_paused = true)]
async fn a_handler_runs_in_a_span_under_its_senders() {
    let spans = Arc::new(Registry::default());
    let _default = tracing::subscriber::set_default(spans.clone());
    // A second subscriber keeps tracing from caching a span as disabled when another test's thread has no subscriber.
    let _second = tracing::Dispatch::new(Registry::default());
    let actor = Log::default().spawn("a", 1);
    let current = actor.ask(|reply: Reply<_>| Do::with(|_, _| reply.send(Span::current())));
    let handler = current.instrument(info_span!("checkout")).await.unwrap();
    let names: Vec<_> = spans.span(&handler.id().unwrap()).unwrap().scope().map(|span| span.name()).collect();
    assert_eq!(names, ["handle", "checkout"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_exchange_does_not_build_an_endless_chain_of_spans() {
    fn echo(times: u32, spans: Arc<Registry>, deepest: usize, reply: Reply<usize>) -> Do {
        Do::with(move |_, cx| {
            let deepest = spans.span(&Span::current().id().unwrap()).unwrap().scope().count().max(deepest);
            match times {
                0 => reply.send(deepest),
                _ => cx.myself().try_tell(echo(times - 1, spans, deepest, reply)).unwrap(),
            }
        })
    }
    let spans = Arc::new(Registry::default());
    let _default = tracing::subscriber::set_default(spans.clone());
    let _second = tracing::Dispatch::new(Registry::default());
    assert_eq!(Log::default().spawn("a", 1).ask(|reply| echo(300, spans, 0, reply)).await.unwrap(), 64);
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_spans_ends_at_an_ask_too_if_the_handlers_spans_are_filtered_out() {
    fn echo(times: u32, other: ActorRef<Probe>, reply: Reply<bool>) -> Do {
        Do::run(move |_, cx| {
            Box::pin(async move {
                assert!(!Span::current().is_none());
                if times > 0 {
                    return cx.myself().try_tell(echo(times - 1, other, reply)).unwrap();
                }
                reply.send(other.ask(|cut| Do::with(|_, _| cut.send(Span::current().is_none()))).await.unwrap());
            })
        })
    }
    let _default = tracing::subscriber::set_default(Registry::default().with(LevelFilter::INFO));
    let _second = tracing::Dispatch::new(Registry::default());
    let [first, other] = ["a", "b"].map(|name| Log::default().spawn(name, 1));
    assert!(first.ask(|reply| echo(63, other, reply)).instrument(info_span!("request")).await.unwrap());
}

#[derive(Default)]
struct Cells(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Cells {
    fn cell(&self, name: &str) -> Arc<AtomicU64> {
        self.0.lock().unwrap().entry(name.into()).or_default().clone()
    }
}

impl Recorder for Cells {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key.name()))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key.name()))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[tokio::test(start_paused = true)]
async fn mailboxes_restarts_and_dead_letters_are_counted() {
    let cells = Cells::default();
    let _local = metrics::set_default_local_recorder(&cells);
    let read = |name: &str| cells.cell(&format!("bombay_{name}")).load(SeqCst);
    Log::default().spawn("quiet", 1).shutdown(SECOND).await;
    assert!(!cells.0.lock().unwrap().contains_key("bombay_dead_letters_total"));
    let actor = Supervisor::new(Supervision::one_for_one().budget(1, 60 * SECOND)).spawn(Log::default().starter("a"));
    let release = hold(&actor).await;
    while actor.try_tell(Do::Fail).is_ok() {}
    assert_eq!(f64::from_bits(read("mailbox_messages")), 64.0);
    drop(release);
    soon(actor.stopped()).await;
    let totals =
        ["messages", "mailbox_full", "failures", "restarts", "dead_letters"].map(|name| read(&format!("{name}_total")));
    assert_eq!((totals, f64::from_bits(read("mailbox_messages"))), ([65, 1, 2, 1, 62], 0.0));
}
