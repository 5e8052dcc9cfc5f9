//! When and why each event happened.

use std::time::Duration;

use bombay::CauseKind;

use crate::bank::*;

const HOUR: Duration = Duration::from_hours(1);

on_every_store! {
    async fn n20_the_causes_of_an_event_lead_back_to_the_first_command(site) {
        let (bank, start) = (site.bank().await, site.clock.now());
        let instruct = Instruct(Some(id("k")), Script::Arm(start + HOUR, id("ring")));
        bank.ask(&bank.opened(DESK).await, instruct).id("first").principal("ann").trace(7, 8).await.unwrap();
        site.clock.run_for(&bank, HOUR).await.unwrap();

        let written = &bank.history::<Journal>(&id("k")).await.unwrap()[0];
        let causes = bank.why(written.position).await.unwrap();
        let kinds: Vec<_> = causes.iter().map(|cause| cause.kind).collect();
        assert_eq!(kinds, [CauseKind::Event, CauseKind::SagaEvent, CauseKind::Deadline, CauseKind::SagaEvent, CauseKind::Event]);
        assert_eq!(causes[4].to_string(), "account desk recorded Instructed for the command Instruct");
        let first = &causes[4].metadata;
        assert_eq!((first.command_id().unwrap().as_str(), first.principal(), first.cause()), ("first", Some("ann"), None));
        assert_eq!((first.time(), written.time()), (start, start + HOUR));
        for pair in causes.windows(2) {
            let (effect, cause) = (&pair[0].metadata, &pair[1].metadata);
            assert_eq!((effect.correlation_id(), effect.trace_id(), effect.span_id()), (first.correlation_id(), 7, 8));
            assert!(effect.hlc() > cause.hlc());
        }
        let opened = &bank.history::<Account>(&id(DESK)).await.unwrap()[0].metadata;
        assert!(opened.correlation_id() != first.correlation_id() && opened.trace_id() != 0 && opened.span_id() != 0);
    }

    async fn n21_the_logical_clock_never_goes_back_across_a_step_or_a_restart(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        site.clock.set(site.clock.now() - HOUR);
        bank.ask(&ann, DepositTwice(1)).await.unwrap();
        site.clock.set(site.clock.now() - HOUR);
        let bank = site.restart(bank).await;
        let bob = bank.opened("bob").await;
        let mut events = bank.history::<Account>(&ann).await.unwrap();
        events.extend(bank.history::<Account>(&bob).await.unwrap());
        assert!(events.is_sorted_by(|a, b| a.metadata.hlc() < b.metadata.hlc()));
        assert!(events[3].time() < events[0].time());
        assert_eq!(events[0].metadata.hlc() >> 32, events[0].time().unix_micros() as u64 / 1_000_000);
    }
}

#[cfg(feature = "opentelemetry")]
on_every_store! {
    async fn n20_trace_ids_come_from_the_current_opentelemetry_context(site) {
        use opentelemetry::trace::{SpanContext, TraceContextExt};

        let (bank, ann) = (site.bank().await, id("ann"));
        let span = SpanContext::new(11.into(), 12.into(), Default::default(), true, Default::default());
        let request = {
            let _current = opentelemetry::Context::new().with_remote_span_context(span).attach();
            bank.ask(&ann, Open)
        };
        request.await.unwrap();
        let metadata = &bank.history::<Account>(&ann).await.unwrap()[0].metadata;
        assert_eq!((metadata.trace_id(), metadata.span_id()), (11, 12));
    }
}
