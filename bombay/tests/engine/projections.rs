//! Reading projections, and rebuilding them.

use bombay::__private::Commits;
use bombay::{Error, Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use crate::bank::*;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deposited(u64);

#[bombay::projection(name = "statement", version = 2, key = (String, i64))]
impl Deposited {
    #[on(Account)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
        if let AccountEvent::Deposited { amount } = recorded.event {
            rows.entry(&(recorded.id.clone(), -(amount as i64)))?.0 += amount;
        }
        Ok(())
    }
}

#[bombay::command_bus(routes(Account: [Deposit]), projections(Statement, Deposited))]
struct Both;

#[bombay::command_bus(routes(Account: [Deposit]), projections(Deposited))]
struct Newer;

on_every_store! {
    async fn rows_are_read_by_key_in_ranges_and_in_pages(site) {
        let bank = site.bank().await;
        for account in ["d", "b", "a", "e", "c", "ca"] {
            bank.opened(account).await;
        }
        let closed = bank.ask(&id("e"), Close).await.unwrap();
        let view = bank.view::<Statement>().after(&closed);
        let keys = |rows: Result<Vec<(String, Statement)>, Error>| rows.unwrap().into_iter().map(|(key, _)| key).collect::<Vec<_>>();
        assert_eq!(view.get(&id("e")).await, Ok(None));
        assert_eq!(keys(view.range(..).await), ["a", "b", "c", "ca", "d"]);
        assert_eq!(keys(view.range(id("b")..=id("c")).await), ["b", "c"]);
        assert_eq!(keys(view.range(id("d")..id("b")).await).len(), 0);
        assert_eq!(keys(view.page(Some(&id("c")), 1).await), ["ca"]);
        assert_eq!(view.page(None, 10_001).await, Err(Error::TooMany(10_000)));
    }

    async fn a_reader_waits_for_its_own_write(site) {
        let bank = site.bank().await;
        site.faults.hold(Commits::Of("projection:statement@1"));
        let (ann, opened) = (id("ann"), bank.ask(&id("ann"), Open).await.unwrap());
        let view = bank.view::<Statement>().after(&opened);
        let mut read = Box::pin(view.get(&ann));
        assert!(futures_util::poll!(&mut read).is_pending() && view.lag().await == Ok(1));
        site.faults.release();
        assert_eq!(read.await.unwrap().unwrap().events, 1);
    }

    async fn a_new_version_rebuilds_beside_the_old_one_which_serves_until_it_is_retired(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.ask(&ann, DepositTwice(3)).await.unwrap();
        bank.shutdown().await.unwrap();

        site.faults.hold(Commits::Of("projection:statement@2"));
        let both = Both::open(site.options()).await.unwrap();
        let paid = both.ask(&ann, Deposit(4)).await.unwrap();
        assert_eq!(both.view::<Statement>().after(&paid).get(&ann).await.unwrap().unwrap().events, 4);
        assert_eq!(both.view::<Deposited>().range(..).await, Ok(vec![]));
        site.faults.release();
        let rebuilt = vec![((ann.clone(), -4), Deposited(4)), ((ann.clone(), -3), Deposited(6))];
        assert_eq!(both.view::<Deposited>().caught_up().range(..).await, Ok(rebuilt));
        both.shutdown().await.unwrap();

        let newer = Newer::open(site.options()).await.unwrap();
        newer.settle().await.unwrap();
        newer.shutdown().await.unwrap();
        let reader = Both::open(site.options().read_only()).await.unwrap();
        assert_eq!(reader.view::<Statement>().get(&ann).await, Ok(None));
        reader.shutdown().await.unwrap();
        assert_eq!(site.bank().await.statement("ann").await.events, 4, "going back rebuilds");
    }
}
