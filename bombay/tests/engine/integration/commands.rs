//! Commands from one service to another.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::intercept::{Authorize, Call, Origin};
use bombay::workflow::Status;
use bombay::{CommandError, Store};

use super::offices::*;
use super::services::{Endpoint, letters};
use crate::bank::id;
use crate::site::{Site, run, until};

/// Lets the pauses between attempts pass, until the workflow has its result.
async fn report(branch: &Branch, site: &Site, number: u32) -> Report {
    let instance = branch.workflow::<Reporting>(&number);
    until(async || {
        site.clock.set(site.clock.now() + Duration::from_secs(30));
        branch.settle().await.unwrap();
        !matches!(instance.status().await.unwrap(), Status::Running)
    })
    .await;
    instance.result().await.unwrap().unwrap()
}

async fn start(branch: &Branch, number: u32, counter: &str, amount: u32, seconds: Option<u64>) {
    branch.workflow::<Reporting>(&number).start((id(counter), amount, seconds)).await.unwrap();
}

async fn reach(branch: &Branch) {
    until(async || matches!(branch.ask(&id("none"), Add(0)).await, Err(CommandError::Refused(_)))).await;
}

on_every_store! {
    async fn s20_a_workflow_gets_its_answer_once_through_downtime_on_either_side(site) {
        let (endpoint, source) = (Endpoint::new(), (site.another)());
        let branch = endpoint.branch(site.options()).await;
        let alone = Head::open(source.options(), Tickets::default()).await.unwrap();
        alone.ask(&id("c"), Install).await.unwrap();
        alone.shutdown().await.unwrap();

        for (number, counter, amount) in [(1, "c", 5), (2, "c", 500), (3, "missing", 5)] {
            start(&branch, number, counter, amount, None).await;
        }
        branch.settle().await.unwrap();
        let waiting = letters(&branch).await;
        assert!(waiting.len() == 3 && waiting.iter().all(|it| it.reason.contains("`head` is out of reach")), "{waiting:?}");
        branch.shutdown().await.unwrap();

        // The first command takes effect, and its sender is told only that it may have.
        source.faults.plan(Commits::OfCommands, Mishap::Unacknowledged);
        let only_services = Authorize::new(|call: &Call| call.origin() == Origin::Service);
        let head = endpoint.head(source.options().intercept(only_services)).await;
        let branch = endpoint.branch(site.options()).await;
        for (number, expected) in [(1, Report::Added), (2, Report::TooMuch(500)), (3, Report::NoCounter)] {
            assert_eq!(report(&branch, &site, number).await, expected);
        }
        let events = head.history::<Counter>(&id("c")).await.unwrap();
        assert_eq!((events.len(), events[1].metadata.principal(), source.faults.planned()), (2, Some("service:branch"), 0));
        let started = branch.workflow::<Reporting>(&1).journal().await;
        assert!(started.is_ok() && letters(&branch).await.is_empty());
    }
}

#[test]
fn s20_w02_a_call_that_is_given_up_says_whether_it_may_have_arrived() {
    run(async {
        let (site, source, endpoint) = (Site::memory(), Site::memory(), Endpoint::new());
        let branch = endpoint.branch(site.options()).await;
        start(&branch, 1, "c", 5, Some(60)).await;
        assert_eq!(report(&branch, &site, 1).await, Report::GivenUp { may_have_happened: false });

        let head = endpoint.head(source.options()).await;
        head.ask(&id("c"), Install).await.unwrap();
        reach(&branch).await;
        source.faults.hold(Commits::OfCommands);
        start(&branch, 2, "c", 7, Some(60)).await;
        source.faults.holding().await;
        assert_eq!(report(&branch, &site, 2).await, Report::GivenUp { may_have_happened: true });
        source.faults.release();
        until(async || head.query(&id("c"), Total).await == Ok(7)).await;
    });
}

#[test]
fn s20_w01_a_repeat_gets_the_first_answer_however_late_and_from_whichever_store() {
    run(async {
        let (source, endpoint, tickets) = (Site::memory(), Endpoint::new(), Tickets::default());
        let head = Head::open(source.options().integration("head", endpoint.listen()), tickets.clone()).await.unwrap();
        // Each branch has a new store, so only the head office knows the command.
        for _ in 0..2 {
            let branch = endpoint.branch(Store::memory().into()).await;
            reach(&branch).await;
            assert_eq!(branch.ask_value(&id("queue"), Draw).id("first").await.unwrap(), 1);
            let early = branch.ask(&id("late"), Add(1)).id("early").await;
            assert!(matches!(early, Err(CommandError::Refused(bombay::Reason::NotFound))), "{early:?}");
            let _ = head.ask(&id("late"), Install).await;
            source.clock.run_for(&head, Duration::from_hours(30 * 24)).await.unwrap();
        }
        assert_eq!((tickets.0.load(Relaxed), head.query(&id("late"), Total).await), (1, Ok(0)));
    });
}

#[test]
fn s20_a_service_takes_only_what_it_names_and_from_whom() {
    run(async {
        let endpoint = Endpoint::new();
        let (head, branch) =
            (endpoint.head(Store::memory().into()).await, endpoint.branch(Store::memory().into()).await);
        reach(&branch).await;
        let error = branch.ask(&id("c"), Install).await.unwrap_err().to_string();
        assert!(error.contains("does not take \"Install\" to \"counter\" from `branch`"), "{error}");

        head.ask(&id("c"), Install).await.unwrap();
        let stranger = Branch::open(Site::memory().options().integration("stranger", endpoint.dial())).await.unwrap();
        until(async || stranger.ask(&id("c"), Add(1)).await.unwrap_err().to_string().contains("from `stranger`")).await;
        assert_eq!(head.query(&id("c"), Total).await, Ok(0));

        let alone = Branch::open(Store::memory()).await.unwrap().ask(&id("c"), Add(1)).await.unwrap_err();
        assert!(
            matches!(&alone, CommandError::NotSent { cause, .. } if cause.to_string().contains("Options::integration"))
        );
    });
}

#[test]
fn s20_a_command_stays_in_its_tenant_and_two_tenants_ids_stay_apart() {
    run(async {
        for has_tenants in [true, false] {
            let (endpoint, options) = (Endpoint::new(), Site::memory().options());
            let options = options.intercept(Authorize::new(|call: &Call| {
                call.origin() != Origin::Service || call.fact("tenant").is_some()
            }));
            let head = endpoint.head(if has_tenants { options.require_tenant() } else { options }).await;
            let branch = endpoint.branch(Site::memory().options().require_tenant()).await;
            for name in ["a", "b"] {
                let there = if has_tenants { head.tenant(name) } else { (*head).clone() };
                let _ = there.ask(&id("c"), Install).await;
                until(async || branch.tenant(name).ask(&id("c"), Add(1)).id("same").await.is_ok()).await;
                assert_eq!(there.query(&id("c"), Total).await, Ok(if has_tenants || name == "a" { 1 } else { 2 }));
            }
        }
    });
}

#[test]
fn s13_s20_a_key_of_another_type_is_refused_although_its_bytes_would_be_read() {
    #[bombay::remote_target(service = "head", name = "tickets", id = u32)]
    #[command(Draw, returns = u32)]
    struct Numbered;

    #[bombay::mirror(name = "people", key = i32, from = "head")]
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Signed {}

    #[bombay::command_bus(remotes(Numbered: [Draw]), mirrors(Signed))]
    struct Mistaken;

    run(async {
        let endpoint = Endpoint::new();
        let _head = endpoint.head(Store::memory().into()).await;
        let bus = Mistaken::open(Site::memory().options().integration("branch", endpoint.dial())).await.unwrap();
        until(async || {
            bus.ask(&0x6162_6364, Draw).await.unwrap_err().to_string().contains("`tickets` are of another type")
        })
        .await;
        let error = bus.view::<Signed>().caught_up().get(&1).await.map(drop).unwrap_err();
        assert!(error.to_string().contains("the keys of `people` are of another type"), "{error}");
    });
}
