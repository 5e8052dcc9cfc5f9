//! A bus's wiring as a graph, and that graph as a Mermaid flowchart. It needs no open bus.

use std::any::TypeId;
use std::collections::HashMap;
use std::fmt::{self, Display};

use super::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Command(TypeId),
    Aggregate(&'static str),
    /// The aggregate and the method that name a unique rule.
    Unique(&'static str, &'static str),
    /// The aggregate, and the name of its kind of blob or of its accumulator.
    Blobs(&'static str, &'static str),
    Accumulator(&'static str, &'static str),
    Effect(&'static str),
    Events(&'static str),
    Saga(&'static str),
    Workflow(&'static str),
    /// The saga's name, and the deadline's.
    Deadline(&'static str, &'static str),
    Projection(&'static str, u32),
    Sink(&'static str),
    #[cfg(feature = "multi-thread")]
    Published(&'static str),
    #[cfg(feature = "multi-thread")]
    Service(&'static str),
    #[cfg(feature = "multi-thread")]
    Offer(&'static str, u32),
    #[cfg(feature = "multi-thread")]
    Mirror(&'static str, u32),
}

/// An arrow from the first node to the second.
pub(crate) struct Edge(pub(crate) Node, pub(crate) Node);

/// How one command is kept in its aggregate's mailbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandLayout {
    /// The aggregate's stored name.
    pub aggregate: &'static str,
    /// The command's stored name.
    pub command: &'static str,
    /// The size of the command's type, in bytes.
    pub bytes: usize,
    /// Whether the command is boxed, because it is too large to be stored directly in the mailbox.
    pub boxed: bool,
}

impl Display for CommandLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.boxed { "boxed" } else { "inline" };
        write!(f, "{}::{}: {} bytes, {place}", self.aggregate, self.command, self.bytes)
    }
}

pub(crate) fn mermaid<P>(plan: &Plan<P>) -> String {
    let commands: HashMap<TypeId, &str> = plan.signatures.iter().map(|route| (route.type_id, route.command)).collect();
    let shape = |node: Node| match node {
        Node::Command(command) => format!("([\"{}\"])", text(commands.get(&command).unwrap_or(&"no route"))),
        Node::Aggregate(name) => format!("[\"aggregate {}\"]", text(name)),
        Node::Unique(_, name) => format!("[(\"unique {}\")]", text(name)),
        Node::Blobs(_, name) => format!("[(\"blobs {}\")]", text(name)),
        Node::Accumulator(_, name) => format!("[(\"accumulator {}\")]", text(name)),
        Node::Effect(name) => format!("[[\"effect {}\"]]", text(name)),
        Node::Events(of) => {
            let events = plan.event_names.iter().filter(|(name, _)| *name == of).flat_map(|(_, events)| events);
            format!("[/\"{}\"/]", events.map(|event| text(event)).collect::<Vec<_>>().join("<br>"))
        }
        Node::Saga(name) => format!("{{{{\"saga {}\"}}}}", text(name)),
        Node::Workflow(name) => format!("{{{{\"workflow {}\"}}}}", text(name)),
        Node::Deadline(_, name) => format!("((\"{}\"))", text(name)),
        Node::Projection(name, version) => format!("[(\"projection {} v{version}\")]", text(name)),
        Node::Sink(name) => format!("[(\"sink {}\")]", text(name)),
        #[cfg(feature = "multi-thread")]
        Node::Published(name) => format!(">\"{}\"]", text(name)),
        #[cfg(feature = "multi-thread")]
        Node::Service(name) => format!("[[\"service {}\"]]", text(name)),
        #[cfg(feature = "multi-thread")]
        Node::Offer(name, version) => format!(">\"offer {} v{version}\"]", text(name)),
        #[cfg(feature = "multi-thread")]
        Node::Mirror(name, version) => format!("[(\"mirror {} v{version}\")]", text(name)),
    };
    let mut numbers = HashMap::new();
    let mut mention = |node: Node| match numbers.get(&node) {
        Some(number) => format!("n{number}"),
        None => {
            let number = numbers.len();
            numbers.insert(node, number);
            format!("n{number}{}", shape(node))
        }
    };
    let lines = plan.edges.iter().map(|Edge(from, to)| format!("    {} --> {}\n", mention(*from), mention(*to)));
    lines.fold("flowchart LR\n".to_owned(), |diagram, line| diagram + &line)
}

/// Escapes a name, so that Mermaid takes none of it for markup.
fn text(name: &str) -> String {
    let escape =
        |c: char| if c.is_alphanumeric() || " _-.".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
    name.chars().map(escape).collect()
}
