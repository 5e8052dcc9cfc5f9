//! The bus's wiring as a graph for the console's diagram. Each part carries the names by which the page finds it in the
//! results of the traffic and progress queries.

use serde::Serialize;

use crate::bus::stream::StreamKind;
use crate::engine::consumer::projection::consumer_name;
use crate::engine::consumer::workflow;
use crate::engine::wiring::diagram::{Edge, Node};
use crate::engine::wiring::plan::Plan;

#[derive(Clone, Serialize)]
pub(crate) struct Map {
    parts: Vec<Part>,
    /// The edges of the graph, as `(from, to)` indices into `parts`.
    links: Vec<(usize, usize)>,
    databases: Vec<String>,
}

#[derive(Clone, Serialize)]
struct Part {
    /// The key under which the traffic query counts this part.
    key: String,
    kind: &'static str,
    name: String,
    /// The names of an aggregate's events, each after the key under which the traffic query counts it.
    events: Vec<(String, &'static str)>,
    /// The names of the consumers that run this part.
    consumers: Vec<String>,
    has_history: bool,
}

pub(super) fn key(kind: &str, owner: &str, name: &str) -> String {
    format!("{kind}:{owner}/{name}")
}

impl Map {
    pub(super) fn with_databases(self, databases: Vec<String>) -> Self {
        Self { databases, ..self }
    }

    pub(super) fn of<P>(plan: &Plan<P>) -> Self {
        let mut nodes = Vec::new();
        let mut index = |node: Node| {
            nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
                nodes.push(node);
                nodes.len() - 1
            })
        };
        let links = plan.edges.iter().map(|Edge(from, to)| (index(*from), index(*to))).collect();
        Self { parts: nodes.into_iter().map(|node| Part::of(plan, node)).collect(), links, databases: Vec::new() }
    }
}

impl Part {
    fn new(kind: &'static str, owner: &str, name: &str) -> Self {
        let (events, consumers) = (Vec::new(), Vec::new());
        Self { key: key(kind, owner, name), kind, name: name.into(), events, consumers, has_history: false }
    }

    fn of<P>(plan: &Plan<P>, node: Node) -> Self {
        match node {
            Node::Command(command) => match plan.signatures.iter().find(|route| route.type_id == command) {
                Some(route) => Self::new("command", route.target, route.command),
                None => Self::new("command", "", "no route"),
            },
            Node::Aggregate(name) => Self { has_history: true, ..Self::new("aggregate", "", name) },
            Node::Unique(aggregate, name) => Self::new("unique", aggregate, name),
            Node::Blobs(of, name) => Self { consumers: vec!["blobs".into()], ..Self::new("blobs", of, name) },
            Node::Accumulator(of, name) => {
                Self { consumers: vec!["accumulators".into()], ..Self::new("accumulator", of, name) }
            }
            Node::Effect(name) => Self::new("effect", "", name),
            Node::Events(of) => {
                let events = plan.event_names.iter().filter(|(name, _)| *name == of).flat_map(|(_, events)| events);
                let events = events.map(|event| (key("event", of, event), *event)).collect();
                Self { events, ..Self::new("events", "", of) }
            }
            Node::Saga(name) => Self {
                consumers: vec![format!("saga:{name}"), format!("commands:{name}")],
                has_history: plan.owners.find(StreamKind::Saga, name).is_some(),
                ..Self::new("saga", "", name)
            },
            Node::Workflow(name) => Self {
                consumers: vec![workflow::consumer_name(name), format!("commands:{name}")],
                has_history: true,
                // Its journals are counted and listed as a saga's streams are.
                key: key("saga", "", name),
                ..Self::new("workflow", "", name)
            },
            Node::Deadline(saga, name) => Self::new("deadline", saga, name),
            Node::Projection(name, version) => Self {
                consumers: vec![consumer_name(name, version)],
                ..Self::new("projection", "", &format!("{name} v{version}"))
            },
            Node::Sink(name) => Self { consumers: vec![format!("sink:{name}")], ..Self::new("sink", "", name) },
            Node::Published(name) => Self::new("published", "", name),
            Node::Offer(name, version) => Self::new("offer", "", &format!("{name} v{version}")),
            Node::Mirror(name, version) => Self {
                consumers: vec![consumer_name(name, version)],
                ..Self::new("mirror", "", &format!("{name} v{version}"))
            },
            Node::Service(name) => {
                let consumers = plan.consumers.iter().map(|consumer| consumer.name.clone());
                let own = [format!("outbox:{name}"), format!("inbox:{name}")];
                Self {
                    consumers: consumers.filter(|consumer| own.contains(consumer)).collect(),
                    ..Self::new("service", "", name)
                }
            }
        }
    }
}
