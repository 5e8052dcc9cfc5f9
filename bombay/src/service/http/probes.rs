//! The routes `/livez`, `/readyz` and `/metrics`. They need no token, so they show only names and numbers.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Json, Router, routing};
use futures_util::future::join_all;
use metrics::Label;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::single_flight::single_flight;
use crate::Bus;
use crate::engine::lifecycle::health::Health;
use crate::engine::until_stopped;
use crate::service::budget::Resource;
use crate::service::graphql::Executor;
use crate::service::manifest::Standing;
use crate::wiring::CommandBus;

const BUCKETS: [f64; 13] = [0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How long `/metrics` waits for the store for its counts. After that, it leaves those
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
    scopes: Standing,
}

#[derive(Serialize)]
struct Readiness {
    ready: bool,
    draining: bool,
    failing: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    reasons: BTreeMap<String, &'static str>,
}

pub(in crate::service) fn routes<B: CommandBus>(bus: Bus<B>, executor: Arc<Executor>, scopes: Standing) -> Router {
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
        .with_state(Arc::new(Probes { bus, executor, scopes }))
}

async fn liveness<B: CommandBus>(State(probes): State<Arc<Probes<B>>>) -> impl IntoResponse {
    match probes.bus.databases().iter().find_map(|(_, health)| health.as_ref()?.fatal()) {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store takes no more writes from this process\n"),
    }
}

impl<B: CommandBus> Probes<B> {
    async fn failing(&self, database: usize, health: &Option<Health<'_>>) -> BTreeMap<String, &'static str> {
        let Some(health) = health else { return [("store".into(), "it has not been reached since the start")].into() };
        let mut reasons = health.failing().await;
        for rights in self.executor.auth.lagging(database).await {
            reasons.entry(rights).or_insert("it decides on rights, and is behind the log");
        }
        reasons
    }
}

async fn readiness<B: CommandBus>(State(probes): State<Arc<Probes<B>>>) -> impl IntoResponse {
    let databases = probes.bus.databases();
    let by_database =
        join_all(databases.iter().enumerate().map(|(index, (_, health))| probes.failing(index, health))).await;
    // One database that is down must not take all nodes out of service for the tenants of the others.
    let is_down = |failing: &BTreeMap<String, _>| failing.contains_key("store") || failing.contains_key("leases");
    let is_serving = by_database.iter().any(BTreeMap::is_empty)
        && by_database.iter().all(|failing| failing.is_empty() || is_down(failing));
    let mut reasons = BTreeMap::new();
    for ((database, _), failing) in databases.iter().zip(by_database) {
        let prefix = if databases.len() > 1 { format!("{database}/") } else { String::new() };
        reasons.extend(failing.into_iter().map(|(name, reason)| (prefix.clone() + &name, reason)));
    }
    let unconfirmed = probes.scopes.fault();
    reasons.extend(unconfirmed.map(|reason| ("scopes".into(), reason)));
    let failing: Vec<String> = reasons.keys().cloned().collect();
    let draining = *probes.executor.draining.borrow();
    let ready = is_serving && unconfirmed.is_none() && !draining;
    (
        if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
        Json(Readiness { ready, draining, failing, reasons }),
    )
}

async fn metrics<B: CommandBus>(State(probes): State<Arc<Probes<B>>>) -> impl IntoResponse {
    let databases = probes.bus.databases();
    let counts = join_all(databases.iter().map(|(_, health)| count_stored(health.as_ref()))).await;
    // These gauges go to a recorder for this scrape alone, since they belong to one bus and a process may have several.
    let gauges = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&gauges, || {
        metrics::gauge!("bombay_subscriptions").set(probes.executor.budget.used(Resource::Subscriptions) as f64);
        for ((name, health), counts) in databases.iter().zip(counts) {
            // No label names a tenant, since there may be any number of those.
            let labels = Vec::from_iter((databases.len() > 1).then(|| Label::new("database", (*name).to_owned())));
            if !labels.is_empty() {
                metrics::gauge!("bombay_database_up", labels.clone()).set(u8::from(counts[0].is_some()));
            }
            health.iter().for_each(|health| set_gauges(health, counts, &labels));
        }
    });
    let text = RECORDER.as_ref().map(PrometheusHandle::render).unwrap_or_default() + &gauges.handle().render();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

/// The overdue deadlines, the dead letters and the suspended tenants of one database, if it tells them in time.
type StoredCounts = [Option<usize>; 3];

async fn count_stored(health: Option<&Health<'_>>) -> StoredCounts {
    let Some(health) = health else { return StoredCounts::default() };
    let counting = async {
        [health.count_overdue().await, health.count_dead_letters().await, health.count_suspended().await]
            .map(Result::ok)
    };
    timeout(COUNT_TIMEOUT, counting).await.unwrap_or_default()
}

fn set_gauges(health: &Health<'_>, [overdue, dead_letters, suspended]: StoredCounts, labels: &[Label]) {
    for consumer in health.consumers() {
        let labels = [labels, &[Label::new("consumer", consumer.name)]].concat();
        let gauge = |name: &'static str| metrics::gauge!(name, labels.clone());
        gauge("bombay_consumer_lag").set(consumer.lag as f64);
        gauge("bombay_consumer_stalled_seconds").set(consumer.stalled_for);
        gauge("bombay_consumer_up").set(u8::from(consumer.is_up && !consumer.is_stalled));
        gauge("bombay_consumer_paused").set(u8::from(consumer.is_paused));
        gauge("bombay_consumer_tenants_behind").set(consumer.tenants_behind as f64);
        gauge("bombay_consumer_tenants_stopped").set(consumer.tenants_stopped as f64);
    }
    let gauge = |name: &'static str| metrics::gauge!(name, labels.to_vec());
    gauge("bombay_log_position").set(health.head().get() as f64);
    gauge("bombay_store_format").set(health.format());
    let leases = health.leases();
    leases.iter().for_each(|leases| gauge("bombay_lease_age_seconds").set(leases.age));
    let counts = [
        ("bombay_partitions_held", leases.as_ref().map(|leases| leases.partitions)),
        ("bombay_peers", leases.as_ref().map(|leases| leases.peers)),
        ("bombay_peers_reachable", leases.as_ref().map(|leases| leases.reachable_peers)),
        ("bombay_overdue_deadlines", overdue),
        ("bombay_dead_letters_stored", dead_letters),
        ("bombay_tenants_suspended", suspended),
    ];
    for (name, count) in counts {
        count.into_iter().for_each(|count| gauge(name).set(count as f64));
    }
}
