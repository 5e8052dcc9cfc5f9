//! Where each fine stands.

use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::cents::Cents;
use super::fine::{Fine, FineEvent, FineId};

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    pub charged: Cents,
    pub paid: Cents,
    pub penalised: bool,
    pub collecting: bool,
}

#[bombay::projection(name = "account", key = FineId)]
impl Account {
    #[on(Fine)]
    fn book(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Fine>) -> Result<(), RowError> {
        match *event {
            FineEvent::Issued { amount, .. } => rows.insert(id, Self { charged: amount, ..Self::default() }),
            FineEvent::Posted { expense, .. } => rows.entry(id)?.charged += expense,
            FineEvent::Paid { amount, .. } => rows.entry(id)?.paid += amount,
            FineEvent::Penalised { .. } => rows.entry(id)?.penalised = true,
            FineEvent::SentForCollection { .. } => rows.entry(id)?.collecting = true,
            FineEvent::Notified { .. } | FineEvent::Appealed { .. } => {}
        }
        Ok(())
    }
}
