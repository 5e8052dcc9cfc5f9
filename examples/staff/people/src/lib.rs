//! The staff directory's slice for employees.

mod employee;

use bombay::service::{Principal, Scope, Service, ServiceSlice};
use bombay::slices::{HasPolicy, Includes};

pub use self::employee::{Card, Employee, EmployeeEvent, Hire, Nameless, Officer, Rename, SetActive};

/// The scope of those who keep the directory.
pub const PERSONNEL: Scope =
    Scope::new("personnel").label("Personnel").description("Hires employees, and shuts them out.");

// ANCHOR: slice
/// Whether a principal may shut out, or let in, the employee with an id. Another slice decides that.
pub struct MayManage(pub fn(&Principal, &str) -> bool);

/// Employees, and the offer of those who are officers.
#[bombay::slice(
    routes(Employee: [Hire, Rename, SetActive]),
    projections(Card),
    offers(Officer),
    requires(MayManage),
    service,
)]
pub struct People;

impl<B: Includes<People> + HasPolicy<MayManage>> ServiceSlice<B> for People {
    fn expose(service: Service<B>) -> Service<B> {
        let MayManage(may_manage) = B::policy();
        service
            .mutation::<Hire>("hire", PERSONNEL)
            .mutation::<Rename>("rename", PERSONNEL)
            .mutation_if::<SetActive>("setActive", PERSONNEL, move |who, employee, _| may_manage(who, employee))
            .list::<Card>("employees", PERSONNEL)
    }
}
// ANCHOR_END: slice

#[cfg(test)]
mod tests {
    use bombay::slices::Supplies;
    use bombay::{BoxError, Store};

    use super::*;

    // ANCHOR: alone
    #[bombay::command_bus(slices(People), policies(MayManage: Alone))]
    struct Alone;

    impl Supplies<MayManage> for Alone {
        fn supply() -> MayManage {
            MayManage(|_, _| true)
        }
    }

    #[tokio::test]
    async fn s18_a_slice_is_tested_alone() -> Result<(), BoxError> {
        let (bus, ann) = (Alone::open(Store::memory(), People).await?, "ann".to_owned());
        let hired = bus.ask(&ann, Hire { name: "Ann".into(), is_officer: true }).await?;
        assert!(bus.view::<Card>().after(&hired).get(&ann).await?.is_some());
        Ok(())
    }
    // ANCHOR_END: alone
}
