//! The routes `/livez`, `/readyz` and `/metrics`. They need no token, so they show only names and numbers.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Json, Router, routing};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::single_flight::single_flight;
use crate::Bus;
use crate::engine::until_stopped;
use crate::service::budget::Resource;
use crate::service::graphql::Executor;
use crate::wiring::CommandBus;

const BUCKETS: [f64; 13] = [0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How long `/metrics` waits for the store to count overdue deadlines and dead letters. After that, it leaves those two
/// gauges out.
const COUNT_TIMEOUT: Duration = Duration::from_secs(2);

/// The process's metrics recorder. It is `None` if the application has installed one of its own.
static RECORDER: LazyLock<Option<PrometheusHandle>> = LazyLock::new(|| {
    let builder = PrometheusBuilder::new().set_buckets_for_metric(Matcher::Prefix("bombay_".into()), &BUCKETS).ok()?;
    builder.install_recorder().ok()
});

pub(in crate::service) fn install_recorder() {
    LazyLock::force(&RECORDER);
}

struct Probes<B: CommandBus> {
    bus: Bus<B>,
    executor: Arc<Executor>,
}

#[derive(Serialize)]
struct Readiness {
    ready: bool,
    draining: bool,
    failing: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    reasons: BTreeMap<String, &'static str>,
}

pub(in crate::service) fn routes<B: CommandBus>(bus: Bus<B>, executor: Arc<Executor>) -> Router {
    if let Some(recorder) = &*RECORDER {
        let mut draining = executor.draining.subscribe();
        // The recorder keeps every histogram sample in memory until a scrape or an upkeep sorts it into a bucket.
        let upkeep = async {
            loop {
                sleep(UPKEEP_INTERVAL).await;
                recorder.run_upkeep();
            }
        };
        tokio::spawn(async move { until_stopped(&mut draining, upkeep).await });
    }
    Router::new()
        .route("/livez", routing::get(liveness))
        .route("/readyz", single_flight(routing::get(readiness)))
        .route("/metrics", single_flight(routing::get(metrics)))
        .with_state(Arc::new(Probes { bus, executor }))
}

async fn liveness<B: CommandBus>(State(probes): State<Arc<Probes<B>>>) -> impl IntoResponse {
    match probes.bus.health().fatal() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store takes no more writes from this process\n"),
    }
}

async fn readiness<B: CommandBus>(State(probes): State<Arc<Probes<B>>>) -> impl IntoResponse {
    let mut reasons = probes.bus.health().failing().await;
    for rights in probes.executor.auth.lagging().await {
        reasons.entry(rights).or_insert("it decides on rights, and is behind the log");
    }
    let failing: Vec<String> = reasons.keys().cloned().collect();
    let draining = *probes.executor.draining.borrow();
    let ready = failing.is_empty() && !draining;
    (
        if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
        Json(Readiness { ready, draining, failing, reasons }),
    )
}

async fn metrics<B: CommandBus>(State(probes): State<Arc<Probes<B>>>) -> impl IntoResponse {
    let health = probes.bus.health();
    let counting = async { (health.count_overdue().await.ok(), health.count_dead_letters().await.ok()) };
    let (overdue, dead_letters) = timeout(COUNT_TIMEOUT, counting).await.unwrap_or_default();
    let sessions = probes.executor.budget.used(Resource::Subscriptions);
    // These gauges go to a recorder for this scrape alone, since they belong to one bus and a process may have several.
    let gauges = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&gauges, || {
        for consumer in health.consumers() {
            metrics::gauge!("bombay_consumer_lag", "consumer" => consumer.name.clone()).set(consumer.lag as f64);
            metrics::gauge!("bombay_consumer_stalled_seconds", "consumer" => consumer.name.clone())
                .set(consumer.stalled_for);
            metrics::gauge!("bombay_consumer_up", "consumer" => consumer.name)
                .set(u8::from(consumer.is_up && !consumer.is_stalled));
        }
        metrics::gauge!("bombay_log_position").set(health.head().get() as f64);
        metrics::gauge!("bombay_store_format").set(health.format());
        let leases = health.leases();
        leases.iter().for_each(|leases| metrics::gauge!("bombay_lease_age_seconds").set(leases.age));
        let counts = [
            ("bombay_partitions_held", leases.as_ref().map(|leases| leases.partitions)),
            ("bombay_peers", leases.as_ref().map(|leases| leases.peers)),
            ("bombay_peers_reachable", leases.as_ref().map(|leases| leases.reachable_peers)),
            ("bombay_overdue_deadlines", overdue),
            ("bombay_dead_letters_stored", dead_letters),
            ("bombay_subscriptions", Some(sessions)),
        ];
        for (name, count) in counts {
            count.into_iter().for_each(|count| metrics::gauge!(name).set(count as f64));
        }
    });
    let text = RECORDER.as_ref().map(PrometheusHandle::render).unwrap_or_default() + &gauges.handle().render();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}
