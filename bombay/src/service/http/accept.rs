//! Which forms of answer a client takes, by its `Accept` header.

use axum::http::{HeaderMap, HeaderValue, header};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";
/// With this type, the status of an answer tells whether its request could be run at all.
const GRAPHQL_JSON: &str = "application/graphql-response+json";

/// Whether `value`, which may have parameters, names the type `media`.
pub(super) fn is_media(value: &str, media: &str) -> bool {
    value.split(';').next().is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Accepted {
    /// Whether a single answer is `application/graphql-response+json`, and not `application/json`.
    pub(super) has_status: bool,
    pub(super) events: Events,
}

/// What is sent as server-sent events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Events {
    Nothing,
    Subscriptions,
    Everything,
}

impl Accepted {
    /// A client that names none of the types gets `application/json`.
    pub(super) fn by(headers: &HeaderMap) -> Self {
        let entries = || {
            headers
                .get_all(header::ACCEPT)
                .iter()
                .filter_map(|value| value.to_str().ok())
                .flat_map(|value| value.split(','))
        };
        let [json, graphql, events] = [JSON, GRAPHQL_JSON, EVENTS]
            .map(|media| entries().find(|entry| is_media(entry, media)).map_or(0.0, quality));
        let events = match events > 0.0 {
            true if events > json.max(graphql) => Events::Everything,
            true => Events::Subscriptions,
            false => Events::Nothing,
        };
        Self { has_status: graphql > 0.0 && graphql >= json, events }
    }

    pub(super) fn json_type(self) -> HeaderValue {
        HeaderValue::from_static(if self.has_status { GRAPHQL_JSON } else { JSON })
    }
}

fn quality(entry: &str) -> f32 {
    entry.split(';').find_map(|parameter| parameter.trim().strip_prefix("q=")?.parse().ok()).unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_answer_is_json_unless_events_are_preferred() {
        let by = |accept| {
            let Accepted { has_status, events } =
                Accepted::by(&HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(accept))]));
            (has_status, events)
        };
        assert_eq!(by("*/*"), (false, Events::Nothing));
        assert_eq!(by("application/graphql-response+json,application/json;q=0.9"), (true, Events::Nothing));
        assert_eq!(by("application/graphql-response+json; q=0.5, Application/JSON"), (false, Events::Nothing));
        assert_eq!(
            by("application/graphql-response+json, application/json, text/event-stream"),
            (true, Events::Subscriptions)
        );
        assert_eq!(by("text/event-stream, multipart/mixed"), (false, Events::Everything));
        assert_eq!(by("text/event-stream;q=0"), (false, Events::Nothing));
    }
}
