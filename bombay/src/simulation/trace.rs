//! What happened in a run, for a person to read.

use std::collections::VecDeque;
use std::time::Duration;

use bombay_runtime::platform::Mutex;

use super::store::Disk;
use crate::domain::codec;
use crate::engine::journal::owners::Owners;
use crate::engine::journal::record::Body;
use crate::engine::journal::workflow::Entry;
use crate::{CauseKind, Position};

/// The trace keeps this many lines, and drops the oldest to make space.
const MAX_LINES: usize = 100_000;
const SHORT_LINES: usize = 40;
const FAULTS_BEFORE: usize = 4;
const CONTENT_CHARS: usize = 100;

pub(super) enum TraceEvent {
    Fault(String),
    Step(String),
    /// A record was stored on this disk, at this position. The record is formatted only when the trace is read, since
    /// most runs never read it.
    Stored(usize, Position),
}

#[derive(Default)]
pub(super) struct Trace(Mutex<VecDeque<Line>>);

struct Line {
    at: Duration,
    node: Option<usize>,
    event: TraceEvent,
}

impl Trace {
    pub(super) fn add(&self, at: Duration, node: Option<usize>, event: TraceEvent) {
        let mut lines = self.0.lock();
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(Line { at, node, event });
    }

    pub(super) fn whole(&self, disks: &[Disk], owners: &Owners) -> String {
        self.0.lock().iter().map(|line| line.text(disks, owners)).collect()
    }

    /// The last lines of the trace. With a `subject`, only the lines that mention it are shown, each with its cause and
    /// the faults that came just before.
    pub(super) fn short(&self, disks: &[Disk], owners: &Owners, subject: Option<&str>) -> String {
        let all = self.0.lock();
        let mention = format!("{} ", subject.unwrap_or_default());
        let (mut shown, mut faults_left, mut causes) = (Vec::new(), 0, Vec::new());
        for line in all.iter().rev() {
            let (text, position) = (line.text(disks, owners), line.position());
            if text.contains(&mention) {
                faults_left = FAULTS_BEFORE;
                causes.extend(position.and_then(|(disk, position)| {
                    Some((disk, Body::of(&disks[disk].record_at(position)?).ok()?.metadata.cause()?))
                }));
            } else if matches!(line.event, TraceEvent::Fault(_)) && faults_left > 0 {
                faults_left -= 1;
            } else if !position.is_some_and(|position| causes.contains(&position)) {
                continue;
            }
            shown.push(text);
            if shown.len() == SHORT_LINES {
                break;
            }
        }
        if shown.len() < all.len() {
            shown.push(format!("({} of {} lines; the replay shows all)\n", shown.len(), all.len()));
        }
        shown.into_iter().rev().collect()
    }
}

impl Line {
    fn position(&self) -> Option<(usize, Position)> {
        if let TraceEvent::Stored(disk, position) = self.event { Some((disk, position)) } else { None }
    }

    fn text(&self, disks: &[Disk], owners: &Owners) -> String {
        let who = self.node.map_or("client".into(), |node| format!("node {}", node + 1));
        let (marker, what) = match &self.event {
            TraceEvent::Fault(text) => ('!', text.clone()),
            TraceEvent::Step(text) => (' ', text.clone()),
            TraceEvent::Stored(disk, position) => {
                let place = if disks.len() > 1 { format!(" in {}", disks[*disk].database) } else { String::new() };
                let record =
                    stored(&disks[*disk], owners, *position).unwrap_or_else(|| "a record that was lost".into());
                (' ', format!("stores #{position}{place}: {record}"))
            }
        };
        format!("{:>8.3}s {marker} {who} {what}\n", self.at.as_secs_f64())
    }
}

fn stored(disk: &Disk, owners: &Owners, position: Position) -> Option<String> {
    let record = disk.record_at(position)?;
    let cause = owners.describe(&record).ok()?;
    let because = cause.metadata.cause().map(|cause| format!(", because of #{cause}")).unwrap_or_default();
    let (owner, id, name) = (&cause.owner, cause.id.escape_debug(), &cause.name);
    let tenant = cause.metadata.tenant().map(|name| format!("in {name}, ")).unwrap_or_default();
    Some(match cause.kind {
        CauseKind::Event => format!("{tenant}{owner} {id} {name}{}{because}", content(&Body::of(&record).ok()?)),
        CauseKind::SagaEvent if cause.is_of_workflow => {
            format!(
                "{tenant}workflow {owner} {id} {}{because}",
                codec::decode::<Entry>(&Body::of(&record).ok()?.payload).ok()?
            )
        }
        CauseKind::SagaEvent => {
            format!("{tenant}saga {owner} {id} {name}{}{because}", content(&Body::of(&record).ok()?))
        }
        _ => format!("{cause}{because}"),
    })
}

/// An event's fields as JSON. The text is empty if the event has no fields, or if JSON cannot express them.
fn content(body: &Body) -> String {
    let tree = codec::tree(&body.payload)
        .ok()
        .filter(|tree| !tree.is_null() && tree.as_map().is_none_or(|map| !map.is_empty()));
    let json = tree.and_then(|tree| serde_json::to_string(&tree).ok());
    json.map(|json| format!(" {json:.CONTENT_CHARS$}")).unwrap_or_default()
}
