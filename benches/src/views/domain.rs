//! Cases at a desk, in projections with no index, with one and with three.

use bombay::{Recorded, RowError, Rows, Timestamp};
use serde::{Deserialize, Serialize};

/// Amounts are below this.
pub const MAX_EUROS: u32 = 1_000_000;

#[derive(bombay::Key, Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Status {
    Open,
    Approved,
    Declined,
}

pub const STATUSES: [Status; 3] = [Status::Open, Status::Approved, Status::Declined];

/// A command, and the event that it becomes.
#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Files this many cases, with the ids from the aggregate's own on.
    Filed {
        count: u32,
    },
    Claimed {
        officer: String,
    },
    Noted,
    Decided,
}

#[derive(Debug, Default)]
pub struct File;

#[bombay::aggregate(name = "file", id = u32, event = Step, always_exists)]
impl File {
    #[command]
    fn step(&self, step: Step) -> Step {
        step
    }
}

macro_rules! projection {
    ($(#[$indexes:meta])* $row:ident on $bus:ident) => {
        #[derive(Serialize, Deserialize)]
        $(#[$indexes])*
        pub struct $row {
            pub applicant: String,
            pub officer: Option<String>,
            pub status: Status,
            pub euros: u32,
            pub submitted: Timestamp,
            pub notes: u32,
        }

        impl $row {
            /// The case with this id. Its status and amount have nothing to do with those of its neighbours.
            pub fn filed(id: u32) -> Self {
                let mut random = fastrand::Rng::with_seed(id.into());
                let (status, euros) = (STATUSES[random.usize(..3)], random.u32(..MAX_EUROS));
                let submitted = Timestamp::from_unix_micros(1_300_000_000_000_000 + 60_000_000 * i64::from(id));
                Self { applicant: format!("applicant{id}@example.org"), officer: None, status, euros, submitted, notes: 0 }
            }
        }

        #[bombay::projection(name = "case", key = u32)]
        impl $row {
            #[on(File)]
            fn follow(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<File>) -> Result<(), RowError> {
                match event {
                    Step::Filed { count } => (*id..id + count).for_each(|id| rows.insert(&id, Self::filed(id))),
                    Step::Claimed { officer } => rows.get(id)?.into_iter().for_each(|case| case.officer = Some(officer.clone())),
                    Step::Noted => rows.get(id)?.into_iter().for_each(|case| case.notes += 1),
                    Step::Decided => rows.get(id)?.into_iter().for_each(|case| case.status = STATUSES[(case.status as usize + 1) % 3]),
                }
                Ok(())
            }
        }

        #[bombay::command_bus(routes(File: [Step]), projections($row))]
        pub struct $bus;
    };
}

projection!(PlainCase on PlainDesk);
projection!(#[derive(bombay::Indexed)] #[index(by_amount = (status, euros))] Case on Desk);
projection! {
    #[derive(bombay::Indexed)]
    #[index(queue = (officer, submitted), by_amount = (status, euros), by_time = submitted)]
    IndexedCase on IndexedDesk
}

#[bombay::command_bus(routes(File: [Step]))]
pub struct Registry;

impl Desk {
    /// Files the cases from 0 up to `cases`, which is a multiple of a thousand.
    pub async fn fill(&self, cases: u32) -> anyhow::Result<()> {
        for first in (0..cases).step_by(1_000) {
            self.ask(&first, Step::Filed { count: 1_000 }).await?;
            if first % 10_000 == 0 {
                self.settle().await?;
            }
        }
        Ok(self.settle().await?)
    }
}
