//! Sheets of tasks with every kind of index, and an earlier release of the same projection with other indexes.

use std::collections::BTreeMap;

use bombay::{Recorded, Rows, Timestamp};
use serde::{Deserialize, Serialize};

/// A sheet, and a number on it.
pub type TaskId = (u8, u32);
pub type Model = BTreeMap<TaskId, Task>;

pub const OWNERS: [&str; 3] = ["ann", "ann\0", "bob"];
pub const TAGS: [&str; 4] = ["", "red", "reddish", "blue"];
const WORDS: [&str; 7] = ["Roof", "roofing", "rôle", "kitchen,", "kit", "car-port", "42"];

#[derive(bombay::Key, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Status {
    Open,
    OnHold,
    Done,
}

pub const STATUSES: [Status; 3] = [Status::Open, Status::OnHold, Status::Done];

#[derive(bombay::Indexed, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[index(queue = (owner, status, due), owned = (owner, cost), by_cost = (status, cost), by_due = due)]
#[index(by_tag = (each(tags), cost), by_word = words(title, owner))]
pub struct Task {
    pub owner: Option<String>,
    pub status: Status,
    pub cost: i32,
    pub due: Timestamp,
    pub tags: Vec<String>,
    pub title: String,
    /// The next two are in no index.
    pub size: Option<u16>,
    pub seen: Timestamp,
    pub after: Option<u32>,
    /// When it is long, the row is too large for an index to hold a copy.
    pub padding: String,
}

pub fn moment(random: &mut fastrand::Rng) -> Timestamp {
    Timestamp::from_unix_micros(random.i64(-6..6) * 500_000)
}

impl Task {
    pub fn plain(owner: &str, cost: i32) -> Self {
        let (tags, title, size, after, padding) = Default::default();
        let (due, seen) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        Self { owner: Some(owner.into()), status: Status::Open, cost, due, tags, title, size, seen, after, padding }
    }

    pub fn random(random: &mut fastrand::Rng) -> Self {
        let some = |random: &mut fastrand::Rng, all: &[&str]| {
            Vec::from_iter((0..random.u8(0..4)).map(|_| all[random.usize(..all.len())].to_owned()))
        };
        Self {
            owner: OWNERS.get(random.usize(..4)).map(|owner| owner.to_string()),
            status: STATUSES[random.usize(..3)],
            cost: random.i32(-5..6) * 128,
            due: moment(random),
            tags: some(random, &TAGS),
            title: some(random, &WORDS).join(" "),
            size: random.bool().then(|| random.u16(8..13)),
            seen: moment(random),
            after: None,
            padding: "x".repeat(if random.u8(..5) == 0 { 600 } else { 0 }),
        }
    }

    /// Whether each word of `search`, which is in lower case, begins one of the task's.
    pub fn is_found_by(&self, search: &str) -> bool {
        let text =
            format!("{} {}", self.title, self.owner.clone().unwrap_or_default()).to_lowercase().replace('ô', "o");
        search.split_whitespace().all(|start| text.split([' ', ',', '-', '\0']).any(|word| word.starts_with(start)))
    }
}

/// Sets or removes tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit(pub Vec<(u32, Option<Task>)>);

/// Changes a task that the projection has to read first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Raise(pub u32);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum SheetEvent {
    Edited(Edit),
    Raised { number: u32 },
}

#[derive(Debug, Default)]
pub struct Sheet;

#[bombay::aggregate(name = "sheet", id = u8, event = SheetEvent, always_exists)]
impl Sheet {
    #[command]
    fn edit(&self, edit: Edit) -> SheetEvent {
        SheetEvent::Edited(edit)
    }

    #[command]
    fn raise(&self, Raise(number): Raise) -> SheetEvent {
        SheetEvent::Raised { number }
    }
}

macro_rules! folds {
    ($row:ident, $from_task:expr) => {
        #[bombay::projection(name = "task", key = TaskId, partition = u8)]
        impl $row {
            #[on(Sheet)]
            fn fold(
                rows: &mut Rows<Self>,
                Recorded { id, event, .. }: &Recorded<Sheet>,
            ) -> Result<(), bombay::BoxError> {
                match event {
                    SheetEvent::Raised { number: u32::MAX } => return Err("no such task can exist".into()),
                    SheetEvent::Raised { number } => {
                        rows.get(&(*id, *number))?.into_iter().for_each(|task| task.cost += 128)
                    }
                    SheetEvent::Edited(Edit(edits)) => edits.iter().for_each(|(number, task)| match task {
                        Some(task) => rows.insert(&(*id, *number), $from_task(task.clone())),
                        None => rows.remove(&(*id, *number)),
                    }),
                }
                Ok(())
            }
        }
    };
}

folds!(Task, std::convert::identity);

/// The same rows, with one index that `Task` has too and one that it has not.
#[derive(bombay::Indexed, Serialize, Deserialize)]
#[index(renamed = due, by_size = size)]
pub struct EarlierTask {
    owner: Option<String>,
    status: Status,
    cost: i32,
    due: Timestamp,
    tags: Vec<String>,
    title: String,
    size: Option<u16>,
    seen: Timestamp,
    after: Option<u32>,
    padding: String,
}

folds!(EarlierTask, |task| serde_json::from_value(serde_json::json!(task)).unwrap());

/// How often a sheet has been changed.
#[derive(Default, Serialize, Deserialize)]
pub struct Cover {
    pub changes: u32,
}

#[bombay::projection(name = "cover", key = u8)]
impl Cover {
    #[on(Sheet)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Sheet>) -> Result<(), bombay::RowError> {
        rows.entry(&recorded.id).map(|cover| cover.changes += 1)
    }
}

#[bombay::command_bus(routes(Sheet: [Edit, Raise]), projections(Task, Cover))]
pub struct Office;

#[bombay::command_bus(routes(Sheet: [Edit, Raise]), projections(EarlierTask, Cover))]
pub struct EarlierOffice;

/// Makes a few random changes, in `model` and on the bus, to the first `tasks` tasks of some sheets.
pub async fn stir<B>(bus: &bombay::Bus<B>, model: &mut Model, random: &mut fastrand::Rng, tasks: u32)
where
    B: bombay::wiring::CommandBus,
    Edit: bombay::wiring::HandledBy<B, Target = Sheet>,
    Raise: bombay::wiring::HandledBy<B, Target = Sheet>,
{
    for _ in 0..4 {
        let (sheet, number) = (random.u8(..6), random.u32(..tasks));
        let edits = (0..random.u32(1..tasks))
            .map(|_| (random.u32(..tasks), (random.u8(..5) > 0).then(|| Task::random(random))));
        let edits = Vec::from_iter(edits);
        for (number, task) in edits.clone() {
            match task {
                Some(task) => model.insert((sheet, number), task),
                None => model.remove(&(sheet, number)),
            };
        }
        model.entry((sheet, number)).and_modify(|task| task.cost += 128);
        bus.ask(&sheet, Edit(edits)).await.unwrap();
        bus.ask(&sheet, Raise(number)).await.unwrap();
    }
}

impl Office {
    /// Returns once the projection has the tasks.
    pub async fn put(&self, sheet: u8, tasks: impl IntoIterator<Item = (u32, Task)>) {
        let tasks = Vec::from_iter(tasks.into_iter().map(|(number, task)| (number, Some(task))));
        for chunk in tasks.chunks(1_000) {
            self.ask(&sheet, Edit(chunk.to_vec())).await.unwrap();
        }
        self.settle().await.unwrap();
    }
}
