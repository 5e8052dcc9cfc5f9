//! An employee, the card that shows one, and what other services get of that.

use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

/// Takes an employee on. Their id is their principal's.
#[derive(Serialize, Deserialize)]
pub struct Hire {
    /// Their full name.
    pub name: String,
    /// Whether they decide on loans.
    pub is_officer: bool,
}

/// Changes an employee's name.
#[derive(Serialize, Deserialize)]
pub struct Rename(pub String);

/// Lets an employee in, or shuts them out.
#[derive(Serialize, Deserialize)]
pub struct SetActive(pub bool);

/// What happens to an employee.
#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum EmployeeEvent {
    /// They were taken on.
    Hired {
        /// Their full name.
        name: String,
        /// Whether they decide on loans.
        is_officer: bool,
    },
    /// They have a new name.
    Renamed(String),
    /// They were shut out.
    Deactivated,
    /// They were let in again.
    Reactivated,
}

/// A name was empty.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("an employee needs a name")]
pub struct Nameless;

fn named(name: String) -> Result<String, Nameless> {
    Some(name).filter(|name| !name.trim().is_empty()).ok_or(Nameless)
}

/// One employee.
#[derive(Debug, Default)]
pub struct Employee;

#[bombay::aggregate(name = "employee", id = String, event = EmployeeEvent, refusal = Nameless)]
impl Employee {
    #[command(creates)]
    fn hire(Hire { name, is_officer }: Hire) -> Result<EmployeeEvent, Nameless> {
        Ok(EmployeeEvent::Hired { name: named(name)?, is_officer })
    }

    #[command]
    fn rename(&self, Rename(name): Rename) -> Result<EmployeeEvent, Nameless> {
        named(name).map(EmployeeEvent::Renamed)
    }

    #[command]
    fn set_active(&self, SetActive(is_active): SetActive) -> EmployeeEvent {
        if is_active { EmployeeEvent::Reactivated } else { EmployeeEvent::Deactivated }
    }
}

/// What the directory shows of an employee.
#[derive(Serialize, Deserialize)]
pub struct Card {
    name: String,
    is_officer: bool,
    is_active: bool,
}

#[bombay::projection(name = "card", key = String)]
impl Card {
    #[on(Employee)]
    fn employee(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Employee>) -> Result<(), RowError> {
        match (event, rows.get(id)?) {
            (EmployeeEvent::Hired { name, is_officer }, _) => {
                rows.insert(id, Self { name: name.clone(), is_officer: *is_officer, is_active: true });
            }
            (EmployeeEvent::Renamed(name), Some(card)) => card.name.clone_from(name),
            (event, Some(card)) => card.is_active = matches!(event, EmployeeEvent::Reactivated),
            (_, None) => {}
        }
        Ok(())
    }
}

// ANCHOR: offer
/// What `loans` gets: the officers, and nobody else.
#[bombay::offer(name = "officers", to = ["loans"], of = Card, render = officer)]
#[derive(Serialize, Deserialize)]
pub struct Officer {
    name: String,
    is_active: bool,
}

fn officer(_id: &String, Card { name, is_officer, is_active }: Card) -> Option<Officer> {
    is_officer.then_some(Officer { name, is_active })
}
// ANCHOR_END: offer
