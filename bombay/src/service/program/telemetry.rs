//! Logs as lines of JSON, and traces for an OpenTelemetry collector.

use std::collections::HashMap;
use std::fmt::Debug;

use opentelemetry::context::FutureExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanKind, Status, TraceContextExt, TraceFlags, TraceState, Tracer};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::BoxError;
use crate::intercept::{Call, Failure, Interceptor, Next, Outcome};
use crate::service::Credentials;

const TRACER: &str = "bombay";
const TRACEPARENT: &str = "traceparent";

/// Writes logs and panics to stderr as JSON, unless the application has set a subscriber of its own. That includes what
/// dependencies such as fjall say through the `log` crate, unless the application has set a logger for those.
pub(super) fn log_as_json(filter: Targets) {
    let lines =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(std::io::stderr);
    if !tracing::dispatcher::has_been_set() {
        // This fails if the application has a logger, but only after the subscriber is set.
        let _ = tracing_subscriber::registry().with(filter).with(WithoutFalseAlarms).with(lines).try_init();
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a panic")));
    }
}

/// Drops what Zenoh logs as a warning or an error although it is intended: that gossip is off, and, once a second, that
/// a node has dialled itself, as it does when all nodes get the same list of endpoints.
struct WithoutFalseAlarms;

impl<S: Subscriber> Layer<S> for WithoutFalseAlarms {
    fn event_enabled(&self, event: &Event<'_>, _: layer::Context<'_, S>) -> bool {
        const FALSE_ALARMS: [&str; 3] = ["Gossip is disabled", "transport to itself", "CONNECTION_TO_SELF"];
        let mut is_false_alarm = false;
        if *event.metadata().level() <= Level::WARN && event.metadata().target().starts_with("zenoh") {
            event.record(&mut |_: &Field, value: &dyn Debug| {
                let text = format!("{value:?}");
                is_false_alarm |= FALSE_ALARMS.iter().any(|words| text.contains(words));
            });
        }
        !is_false_alarm
    }
}

/// Exports spans to a collector. Dropping it sends the spans that are still buffered.
pub(super) struct TraceExporter(SdkTracerProvider);

impl TraceExporter {
    pub(super) fn export(service: &str, collector: &str) -> Result<Self, BoxError> {
        if !collector.starts_with("http://") {
            return Err("`--otlp` takes the http:// address of a collector nearby".into());
        }
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(format!("{}/v1/traces", collector.trim_end_matches('/')))
            .build()?;
        let resource = Resource::builder().with_service_name(service.to_owned()).build();
        let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        global::set_tracer_provider(provider.clone());
        Ok(Self(provider))
    }
}

impl Drop for TraceExporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

/// Starts an operation's span under the request's `traceparent`. With no exporter nothing is recorded, but the parent's
/// trace is still passed on to the events that the operation stores.
pub(in crate::service) fn operation_span(credentials: &Credentials, name: Option<&str>) -> Context {
    let parent = match credentials.header(TRACEPARENT) {
        Some(_) => {
            let header = |name: &str| Some((name.to_owned(), credentials.header(name)?.to_owned()));
            let headers: HashMap<_, _> = [TRACEPARENT, "tracestate"].into_iter().filter_map(header).collect();
            TraceContextPropagator::new().extract(&headers)
        }
        None => Context::current(),
    };
    let tracer = global::tracer(TRACER);
    let name = name.map(|name| KeyValue::new("graphql.operation.name", format!("{name:.128}")));
    parent.with_span(
        tracer
            .span_builder("graphql")
            .with_kind(SpanKind::Server)
            .with_attributes(name)
            .start_with_context(&tracer, &parent),
    )
}

/// Gives each command a span. The span of a saga's command joins the trace of the request that began its chain of
/// causes.
pub(super) struct TracingInterceptor;

impl Interceptor for TracingInterceptor {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        let (lineage, mut parent, tracer) = (call.envelope().lineage, Context::current(), global::tracer(TRACER));
        if let Some(trace) = lineage.trace.filter(|_| !parent.has_active_span()) {
            let first =
                SpanContext::new(trace.into(), lineage.span.into(), TraceFlags::SAMPLED, true, TraceState::NONE);
            parent = parent.with_remote_span_context(first);
        }
        let attributes = [
            ("bombay.target", call.target().to_owned()),
            ("bombay.id", call.target_id()),
            ("bombay.command_id", call.id().to_string()),
        ];
        let span =
            tracer.span_builder(call.name()).with_attributes(attributes.map(|(key, value)| KeyValue::new(key, value)));
        let context = parent.with_span(span.start_with_context(&tracer, &parent));
        let outcome = next.run().with_context(context.clone()).await;
        match &outcome {
            Ok(_) => {}
            Err(Failure::Refused(reason)) => {
                context.span().set_attribute(KeyValue::new("bombay.refusal", reason.to_string()))
            }
            Err(failure) => context.span().set_status(Status::error(failure.to_string())),
        }
        outcome
    }
}
