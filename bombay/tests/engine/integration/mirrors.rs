//! Offers and mirrors.

use bombay::__private::{Commits, LockOf, Mishap};
use bombay::wiring::{CommandBus, KeptBy};
use bombay::{Bus, Error, Options, Store, ViewState};
use serde::{Deserialize, Serialize};

use super::offices::*;
use super::services::{Endpoint, assign, backup, letters, status};
use crate::bank::{Breakage, id};
use crate::site::{Site, run, until};

const COLLEAGUES: &str = "projection:colleague@1";

pub async fn catch_up<B: CommandBus, M: KeptBy<B>>(bus: &Bus<B>) {
    until(async || bus.view::<M>().caught_up().page(None, 1).await.is_ok()).await;
}

/// The mirror's rows as they are now.
pub async fn names<B: CommandBus>(branch: &Bus<B>) -> Vec<String>
where
    Colleague: KeptBy<B>,
{
    let rows = branch.view::<Colleague>().range(..).await.unwrap();
    rows.into_iter().map(|(number, colleague)| format!("{number}={}", colleague.name)).collect()
}

pub async fn current(branch: &Branch) -> Vec<String> {
    catch_up::<_, Colleague>(branch).await;
    names(branch).await
}

async fn count(branch: &Branch, name: &str) -> usize {
    catch_up::<_, Colleague>(branch).await;
    let (view, mut after, mut count) = (branch.view::<Colleague>(), None, 0);
    loop {
        let page = view.by(Colleague::BY_NAME.under(name)).page(after.as_ref(), 5_000).await.unwrap();
        (count, after) = (count + page.rows.len(), page.next);
        if after.is_none() {
            return count;
        }
    }
}

async fn has_trouble<B: CommandBus>(bus: &Bus<B>, mirror: &str, words: &str) -> bool {
    status(bus, mirror).await.trouble.is_some_and(|trouble| trouble.to_string().contains(words))
}

/// Waits until the dead letter has `words` in its reason, or until there is none. A fault that goes and comes back
/// between two retries parks a second letter behind the first.
async fn until_letter<B: CommandBus>(bus: &Bus<B>, site: &Site, words: Option<&str>) {
    until(async || {
        site.clock.set(site.clock.now() + std::time::Duration::from_secs(1));
        bus.settle().await.unwrap();
        match (&letters(bus).await[..], words) {
            ([], None) => true,
            ([letter] | [letter, _], Some(words)) => letter.reason.contains(words),
            _ => false,
        }
    })
    .await;
}

on_every_store! {
    async fn s13_a_mirror_scans_then_follows_and_is_read_while_its_source_is_down(site) {
        let (endpoint, source) = (Endpoint::new(), (site.another)());
        let head = endpoint.head(source.options()).await;
        for (number, name) in [(1, "ann"), (2, "bob"), (3, "hidden")] {
            assign(&head, Assign::one(number, name)).await;
        }
        let branch = endpoint.branch(site.options()).await;
        assert_eq!(current(&branch).await, ["1=ann", "2=bob"]);
        assert_eq!(branch.view::<Colleague>().state().await, Ok(ViewState::Current));

        // Nothing asks for these.
        assign(&head, Assign(vec![(1, Some(id("hidden"))), (2, None), (3, Some(id("cy")))])).await;
        until(async || names(&branch).await == ["3=cy"]).await;

        head.shutdown().await.unwrap();
        branch.shutdown().await.unwrap();
        let branch = endpoint.branch(site.options()).await;
        until(async || status(&branch, COLLEAGUES).await.trouble.is_some()).await;
        assert!(matches!(branch.view::<Colleague>().caught_up().get(&3).await, Err(Error::Unavailable(_))));
        branch.settle().await.unwrap();
        assert_eq!(names(&branch).await, ["3=cy"]);
        assert_eq!(branch.view::<Colleague>().state().await, Ok(ViewState::Current));

        let alone = Head::open(source.options(), Tickets::default()).await.unwrap();
        assign(&alone, Assign::one(4, "di")).await;
        alone.shutdown().await.unwrap();
        let _head = endpoint.head(source.options()).await;
        until(async || names(&branch).await == ["3=cy", "4=di"]).await;
        until(async || status(&branch, COLLEAGUES).await.trouble.is_none()).await;
    }

    async fn s13_an_empty_source_is_converged_and_a_restored_or_new_one_is_adopted(site) {
        let (endpoint, source) = (Endpoint::new(), (site.another)());
        let branch = endpoint.branch(site.options()).await;
        assert_eq!(branch.view::<Colleague>().state().await, Ok(ViewState::Building));
        let head = endpoint.head(source.options()).await;
        until(async || branch.view::<Colleague>().state().await == Ok(ViewState::Current)).await;

        assign(&head, Assign::one(1, "ann")).await;
        let restored = backup(&head, &source).await;
        assign(&head, Assign(vec![(1, Some(id("anna"))), (2, Some(id("bob")))])).await;
        assert_eq!(current(&branch).await, ["1=anna", "2=bob"]);
        head.shutdown().await.unwrap();

        // The restored source has passed the mirror's position before the two meet.
        let alone = Head::open(restored.options(), Tickets::default()).await.unwrap();
        for _ in 0..3 {
            assign(&alone, Assign::one(3, "cy")).await;
        }
        alone.shutdown().await.unwrap();
        let head = endpoint.head(restored.options()).await;
        until(async || names(&branch).await == ["1=ann", "3=cy"]).await;

        head.shutdown().await.unwrap();
        let _head = endpoint.head(Store::memory().into()).await;
        until(async || names(&branch).await.is_empty()).await;
    }

    async fn s13_more_changes_than_the_source_remembers_are_all_copied_and_all_deleted(site) {
        let endpoint = Endpoint::new();
        let (head, branch) = (endpoint.head(Store::memory().into()).await, endpoint.branch(site.options()).await);
        assert_eq!(count(&branch, "ann").await, 0);
        assign(&head, Assign::all(0..9_000, Some("ann"))).await;
        assert_eq!(count(&branch, "ann").await, 9_000);
        // These fit the recent changes, and take several requests.
        assign(&head, Assign::all(0..1_000, Some("bob"))).await;
        assert_eq!((count(&branch, "ann").await, count(&branch, "bob").await), (8_000, 1_000));
        assign(&head, Assign::all(1..9_000, None)).await;
        assert_eq!(current(&branch).await, ["0=bob"]);
        assert_eq!(count(&branch, "ann").await, 0);
    }
}

#[test]
fn s13_a_batch_is_one_commit_and_only_rows_that_differ_are_written() {
    run(async {
        let (site, source, endpoint) = (Site::memory(), Site::memory(), Endpoint::new());
        #[bombay::command_bus(mirrors(Neighbour))]
        struct Office;
        let open = async || Office::open(site.options().integration("branch", endpoint.dial())).await.unwrap();
        let (head, branch) = (endpoint.head(source.options()).await, open().await);
        assign(&head, Assign::all(0..200, Some("ann"))).await;
        catch_up::<_, Neighbour>(&branch).await;

        let (commits, written) = (site.faults.commits(), site.faults.rows_written());
        assign(
            &head,
            Assign((0..200).map(|number| (number, Some(id(if number < 50 { "bob" } else { "ann" })))).collect()),
        )
        .await;
        catch_up::<_, Neighbour>(&branch).await;
        assert_eq!((site.faults.commits() - commits, site.faults.rows_written() - written), (1, 50));

        // A restart of the mirror goes on from its watermark, and one of the source makes a pass that writes no row.
        branch.shutdown().await.unwrap();
        let (scanned, branch) = (source.faults.rows_scanned(), open().await);
        catch_up::<_, Neighbour>(&branch).await;
        assert_eq!(source.faults.rows_scanned(), scanned);
        head.shutdown().await.unwrap();
        let _head = endpoint.head(source.options()).await;
        catch_up::<_, Neighbour>(&branch).await;
        assert_eq!((source.faults.rows_scanned() - scanned, site.faults.rows_written() - written), (200, 50));
    });
}

#[test]
fn s13_rows_as_large_as_they_may_be_are_copied() {
    run(async {
        let (endpoint, name) = (Endpoint::new(), "x".repeat(1_000_000));
        let head = endpoint.head(Store::memory().into()).await;
        for number in 0..4 {
            assign(&head, Assign::one(number, &name)).await;
        }
        let branch = endpoint.branch(Store::memory().into()).await;
        assert_eq!(current(&branch).await.len(), 4);
    });
}

#[test]
fn s13_a_source_that_is_being_rebuilt_takes_no_row_away() {
    #[derive(Serialize, Deserialize)]
    struct Rebuilt(String);

    #[bombay::projection(name = "employee", version = 2, key = u32)]
    impl Rebuilt {
        #[on(Team)]
        fn team(rows: &mut bombay::Rows<Self>, recorded: &bombay::Recorded<Team>) {
            let TeamEvent::Assigned(names) = &recorded.event;
            rows.insert(&names[0].0, Self(names[0].1.clone().unwrap().to_uppercase()));
        }
    }

    #[bombay::offer(name = "people", to = ["branch"], of = Rebuilt, render = |_, row| Some(Named { name: row.0, letters: 0 }))]
    #[derive(Serialize, Deserialize)]
    struct Named {
        name: String,
        letters: u8,
    }

    #[bombay::command_bus(routes(Team: [Assign]), projections(Rebuilt), offers(Named))]
    struct Next;

    run(async {
        let (source, endpoint) = (Site::memory(), Endpoint::new());
        let (head, branch) = (endpoint.head(source.options()).await, endpoint.branch(Store::memory().into()).await);
        assign(&head, Assign::one(1, "ann")).await;
        assert_eq!(current(&branch).await, ["1=ann"]);
        head.shutdown().await.unwrap();
        until(async || status(&branch, COLLEAGUES).await.trouble.is_some()).await;

        source.faults.hold(Commits::Of("projection:employee@2"));
        let _next = Next::open(source.options().integration("head", endpoint.listen())).await.unwrap();
        until(async || has_trouble(&branch, COLLEAGUES, "are still being built").await).await;
        branch.settle().await.unwrap();
        assert_eq!(names(&branch).await, ["1=ann"]);
        source.faults.release();
        assert_eq!(current(&branch).await, ["1=ANN"]);
    });
}

#[test]
fn s13_a_commit_that_fails_or_whose_answer_is_lost_loses_no_change() {
    run(async {
        let (site, endpoint) = (Site::memory(), Endpoint::new());
        let (head, branch) = (endpoint.head(Store::memory().into()).await, endpoint.branch(site.options()).await);
        for (number, mishap) in (0..).zip([Mishap::Conflict, Mishap::Lost, Mishap::InFlight, Mishap::Unacknowledged]) {
            catch_up::<_, Colleague>(&branch).await;
            site.faults.plan(Commits::OfMirrors, mishap);
            assign(&head, Assign::one(number, "ann")).await;
            until(async || site.faults.planned() == 0 && names(&branch).await.len() == number as usize + 1).await;
        }
    });
}

#[test]
fn s13_a_version_that_is_not_offered_is_one_dead_letter_until_it_is() {
    #[bombay::mirror(name = "people", key = u32, from = "head", offer_version = 2)]
    #[derive(Serialize, Deserialize)]
    struct Ahead(String);

    #[bombay::offer(name = "people", version = 2, to = ["branch"], of = Employee, render = |_, row| Some(Name(row.name)))]
    #[derive(Serialize, Deserialize)]
    struct Name(String);

    #[bombay::command_bus(mirrors(Ahead))]
    struct Early;

    #[bombay::command_bus(routes(Team: [Assign]), projections(Employee), offers(Person, Name))]
    struct Next;

    run(async {
        let (site, source, endpoint) = (Site::memory(), Site::memory(), Endpoint::new());
        let head = endpoint.head(source.options()).await;
        assign(&head, Assign::all(0..10, Some("ann"))).await;
        let open = async |name| Early::open(site.options().integration(name, endpoint.dial())).await.unwrap();
        let stranger = open("stranger").await;
        until_letter(&stranger, &site, Some("it does not offer \"people\" to `stranger`")).await;
        stranger.shutdown().await.unwrap();

        let early = open("branch").await;
        until_letter(&early, &site, Some("it offers `people` in version 1, and not in version 2")).await;
        assert_eq!(letters(&early).await[0].record.to_string(), "the mirror people fell out of step with its source");
        assert_eq!(early.view::<Ahead>().state().await, Ok(ViewState::Stalled));
        assert!(early.view::<Ahead>().caught_up().get(&1).await.is_err());

        head.shutdown().await.unwrap();
        let _next = Next::open(source.options().integration("head", endpoint.listen())).await.unwrap();
        catch_up::<_, Ahead>(&early).await;
        until_letter(&early, &site, None).await;
        assert_eq!(early.view::<Ahead>().range(..).await.unwrap().len(), 10);
    });
}

#[test]
fn s13_a_row_that_cannot_be_rendered_or_read_is_left_out_and_named_while_the_others_go_on() {
    run(async {
        let (site, endpoint) = (Site::memory(), Endpoint::new());
        let (head, branch) = (endpoint.head(Store::memory().into()).await, endpoint.branch(site.options()).await);
        assign(&head, Assign::all(1..3, Some("ann"))).await;
        assert_eq!(current(&branch).await.len(), 2);
        for (name, words) in [("unprintable", "its source cannot render it"), ("unreadable", "Colleague")] {
            assign(&head, Assign(vec![(1, Some(id(name))), (2, Some(id("bob")))])).await;
            assert_eq!(current(&branch).await, ["2=bob"]);
            until_letter(&branch, &site, Some(words)).await;
            assert!(letters(&branch).await[0].reason.contains("the row \"1\" is left out"));
        }

        // More rows are left out than are remembered, and those that are remembered are mended first.
        assign(&head, Assign::all(0..40, Some("unreadable"))).await;
        until_letter(&branch, &site, Some("so are others")).await;
        assign(&head, Assign::all(0..39, Some("ann"))).await;
        until_letter(&branch, &site, Some("the row \"39\"")).await;
        assign(&head, Assign::one(39, "ann")).await;
        until_letter(&branch, &site, None).await;
        assert_eq!(current(&branch).await.len(), 40);
    });
}

#[test]
fn s13_a_mirror_has_not_converged_until_it_has_the_rows_that_it_requires() {
    #[bombay::mirror(name = "people", key = u32, from = "head", requires = [7])]
    #[derive(Serialize, Deserialize)]
    struct Needy {}

    #[bombay::command_bus(mirrors(Needy))]
    struct Office;

    run(async {
        let endpoint = Endpoint::new();
        let head = endpoint.head(Store::memory().into()).await;
        let office = Office::open(Options::new(Store::memory()).integration("branch", endpoint.dial())).await.unwrap();
        assign(&head, Assign::one(1, "ann")).await;
        catch_up::<_, Needy>(&office).await;
        assert_eq!(office.view::<Needy>().state().await, Ok(ViewState::Building));
        let trouble = status(&office, "projection:people@1").await.trouble.unwrap();
        assert!(trouble.to_string().contains("requires the row \"7\""), "{trouble}");

        assign(&head, Assign::one(7, "bob")).await;
        catch_up::<_, Needy>(&office).await;
        assert_eq!(office.view::<Needy>().state().await, Ok(ViewState::Current));
        assert_eq!(status(&office, "projection:people@1").await.trouble, None);
    });
}

#[test]
fn s13_a_stand_in_replaces_the_source_and_does_not_count_as_having_converged_with_it() {
    run(async {
        let (site, endpoint) = (Site::memory(), Endpoint::new());
        let stand_in = |number| site.options().stand_in([(number, Colleague { name: id("sub"), letters: 3 })]);
        for number in [1, 2] {
            let branch = Branch::open(stand_in(number)).await.unwrap();
            branch.settle().await.unwrap();
            assert_eq!(names(&branch).await, [format!("{number}=sub")]);
            assert_eq!(count(&branch, "sub").await, 1);
            assert_eq!(branch.view::<Colleague>().state().await, Ok(ViewState::Current));
            assert!(matches!(branch.view::<Size>().caught_up().page(None, 1).await, Err(Error::Wiring(_))));
            branch.shutdown().await.unwrap();
        }
        let branch = endpoint.branch(site.options()).await;
        assert_eq!(branch.view::<Colleague>().state().await, Ok(ViewState::Building));
        let _head = endpoint.head(Store::memory().into()).await;
        assert!(current(&branch).await.is_empty());

        let error = Franchise::open(stand_in(1)).await.unwrap_err().to_string();
        assert!(error.contains("Colleague` has a stand-in, but is no mirror of this bus"), "{error}");
    });
}

fn with_tenants(site: &Site) -> Options {
    site.options().require_tenant().database("east", (site.another)().store).new_tenants_in(["main"])
}

#[test]
fn s13_all_tenants_read_the_rows_of_a_source_that_has_none() {
    run(async {
        let (site, endpoint) = (Site::memory(), Endpoint::new());
        let (head, branch) = (endpoint.head(Store::memory().into()).await, endpoint.branch(with_tenants(&site)).await);
        branch.tenants().create("b", "east").await.unwrap();
        assign(&head, Assign::one(1, "ann")).await;
        for tenant in ["a", "b"].map(|name| branch.tenant(name)) {
            catch_up::<_, Colleague>(&tenant).await;
            assert_eq!(names(&tenant).await, ["1=ann"]);
            let found = tenant.view::<Colleague>().by(Colleague::BY_NAME.under("ann")).page(None, 9).await.unwrap();
            assert_eq!(found.rows.len(), 1);
        }
    });
}

#[test]
fn s13_each_tenant_has_its_own_rows_through_moves_and_deletions_on_both_sides() {
    run(async {
        let (site, source, endpoint) = (Site::memory(), Site::memory(), Endpoint::new());
        let head = endpoint.head(with_tenants(&source)).await;
        let tenants = Vec::from_iter((0..70).map(|number| format!("t{number}")));
        head.tenants().create("t1", "east").await.unwrap();
        for tenant in &tenants {
            assign(&head.tenant(tenant), Assign::one(1, tenant)).await;
        }
        let office = Franchise::open(with_tenants(&site).integration("branch", endpoint.dial())).await.unwrap();
        let name_in =
            async |tenant: &str| office.tenant(tenant).view::<Neighbour>().get(&1).await.unwrap().map(|row| row.name);
        for tenant in &tenants {
            until(async || name_in(tenant).await.as_ref() == Some(tenant)).await;
        }

        for (round, database) in ["east", "main", "east"].into_iter().enumerate() {
            let (name, (here, there)) = (format!("round {round}"), (office.tenants(), head.tenants()));
            let t2 = head.tenant("t2");
            let (moved, _) = tokio::join!(here.move_to("t2", database), assign(&t2, Assign::one(1, &name)));
            moved.and(there.move_to("t2", database).await).unwrap();
            until(async || name_in("t2").await.as_ref() == Some(&name)).await;
        }
        head.tenants().delete("t3").await.unwrap();
        until(async || name_in("t3").await.is_none()).await;
        office.tenants().delete("t4").await.unwrap();
        for tenant in ["t4", "t5"] {
            assign(&head.tenant(tenant), Assign::one(1, "later")).await;
        }
        until(async || name_in("t5").await.as_deref() == Some("later")).await;

        // A mirror for all tenants is never given one tenant's rows.
        let shared = Site::memory();
        let branch = endpoint.branch(shared.options().require_tenant()).await.tenant("t1");
        until(async || branch.view::<Colleague>().state().await == Ok(ViewState::Stalled)).await;
        let error = branch.view::<Colleague>().caught_up().get(&1).await.unwrap_err();
        assert!(error.to_string().contains("add `per_tenant`") && names(&branch).await.is_empty(), "{error}");
    });
}

#[derive(Serialize, Deserialize)]
struct Fussy(String);

#[bombay::projection(name = "employee", version = 2, key = u32)]
impl Fussy {
    #[on(Team)]
    fn team(rows: &mut bombay::Rows<Self>, recorded: &bombay::Recorded<Team>) -> Result<(), crate::bank::Broken> {
        let TeamEvent::Assigned(names) = &recorded.event;
        let (number, name) = (names[0].0, names[0].1.clone().unwrap());
        Breakage::check(&name).map(|()| rows.insert(&number, Self(name)))
    }
}

#[bombay::offer(name = "people", to = ["branch"], of = Fussy, render = |_, row| Some(Plain { name: row.0 }))]
#[derive(Serialize, Deserialize)]
struct Plain {
    name: String,
}

#[bombay::command_bus(routes(Team: [Assign]), projections(Fussy), offers(Plain))]
struct Rebuilding;

const NEIGHBOURS: &str = "projection:neighbour@1";

async fn neighbours(office: &Franchise, tenant: &str) -> Vec<String> {
    office.tenant(tenant).view::<Neighbour>().range(..).await.unwrap().into_iter().map(|(_, row)| row.name).collect()
}

#[test]
fn s13_a_tenant_that_a_rebuild_has_left_behind_keeps_its_rows_and_the_mirror_says_so() {
    run(async {
        let (source, endpoint, breakage) = (Site::memory(), Endpoint::new(), Breakage::new());
        let head = endpoint.head(source.options().require_tenant()).await;
        for (tenant, number, name) in
            [("a", 1, "before"), ("a", 2, &breakage.text()), ("a", 1, "after"), ("b", 1, "bob")]
        {
            assign(&head.tenant(tenant), Assign::one(number, name)).await;
        }
        let options = Site::memory().options().require_tenant();
        let office = Franchise::open(options.integration("branch", endpoint.dial())).await.unwrap();
        let whole = [id("after"), breakage.text()];
        until(async || neighbours(&office, "a").await == whole).await;
        head.shutdown().await.unwrap();

        let stopping = bombay::ConsumerOptions::default().on_failure(bombay::OnFailure::Stop);
        let options = source.options().require_tenant().consumer::<Fussy>(stopping);
        let next = Rebuilding::open(options.integration("head", endpoint.listen())).await.unwrap();
        next.tenant("b").ask(&id("team"), Assign::one(1, "robert")).await.unwrap();
        catch_up::<_, Neighbour>(&office.tenant("b")).await;
        assert_eq!(
            (neighbours(&office, "a").await, neighbours(&office, "b").await),
            (whole.into(), vec![id("robert")])
        );
        until(async || has_trouble(&office, NEIGHBOURS, "at `head`, `projection:employee@2` has stopped").await).await;

        next.tenant("a").ask(&id("team"), Assign::one(2, "meanwhile")).await.unwrap();
        breakage.mend();
        next.resume("projection:employee@2").await.unwrap();
        until(async || neighbours(&office, "a").await == ["after", "meanwhile"]).await;
        until(async || status(&office, NEIGHBOURS).await.trouble.is_none()).await;
    });
}

#[test]
fn s13_a_database_that_is_down_at_the_source_holds_up_only_its_own_tenants() {
    run(async {
        let (main, east, endpoint) = (Site::memory(), Site::fjall(), Endpoint::new());
        let open = async || endpoint.head(main.options().require_tenant().database("east", east.store.clone())).await;
        let head = open().await;
        for (tenant, database) in [("m", "main"), ("e", "east")] {
            head.tenants().create(tenant, database).await.unwrap();
            assign(&head.tenant(tenant), Assign::one(1, tenant)).await;
        }
        let options = Site::memory().options().require_tenant();
        let office = Franchise::open(options.integration("branch", endpoint.dial())).await.unwrap();
        catch_up::<_, Neighbour>(&office.tenant("m")).await;
        head.shutdown().await.unwrap();

        let away = crate::postgres::unreachable();
        let head = endpoint.head(main.options().require_tenant().database("east", away)).await;
        until(async || has_trouble(&office, NEIGHBOURS, "the database `east`").await).await;
        assign(&head.tenant("m"), Assign::one(1, "changed")).await;
        until(async || neighbours(&office, "m").await == ["changed"]).await;
        assert_eq!(neighbours(&office, "e").await, ["e"]);
    });
}

#[test]
fn s13_a_mirror_turns_from_a_replica_that_cannot_serve_it() {
    run(async {
        let (good, bad, source) = (Endpoint::new(), Endpoint::new(), Site::memory());
        let head = good.head(Store::memory().into()).await;
        assign(&head, Assign::one(1, "ann")).await;
        let network = good.dial().listen(&bad.0);
        let branch = Branch::open(Options::new(Store::memory()).integration("branch", network)).await.unwrap();
        assert_eq!(current(&branch).await, ["1=ann"]);

        // The newest replica is asked first. This one's projection has stopped before it has any row.
        let (breakage, stopping) =
            (Breakage::new(), bombay::ConsumerOptions::default().on_failure(bombay::OnFailure::Stop));
        let options = || source.options().consumer::<Fussy>(stopping.clone());
        let alone = Rebuilding::open(options()).await.unwrap();
        alone.ask(&id("team"), Assign::one(1, &breakage.text())).await.unwrap();
        alone.shutdown().await.unwrap();
        let broken = Rebuilding::open(options().integration("head", bad.dial())).await.unwrap();
        until(async || status(&broken, "projection:employee@2").await.trouble.is_some()).await;
        let reads = source.faults.reads();
        until(async || source.faults.reads() > reads).await;
        assign(&head, Assign::one(2, "bob")).await;
        assert_eq!(current(&branch).await, ["1=ann", "2=bob"]);
    });
}

macro_rules! offering {
    ($($definition:tt)*) => {{
        #[bombay::offer(name = "people", to = ["branch"], of = Employee, render = |_, _| None)]
        #[derive(Serialize, Deserialize)]
        $($definition)*
        #[bombay::command_bus(routes(Team: [Assign]), projections(Employee), offers(Offered))]
        struct App;
        LockOf::bus::<App>()
    }};
}

#[test]
fn s13_the_lock_lets_an_offer_gain_a_field_and_change_in_no_other_way() {
    #[derive(Serialize, Deserialize)]
    enum Few {
        A,
    }
    #[derive(Serialize, Deserialize)]
    enum More {
        A,
        B,
    }

    let lock = offering!(
        struct Offered {
            age: u8,
            kind: Few,
        }
    )
    .check("", true)
    .unwrap()
    .0;
    offering!(
        struct Offered {
            age: u8,
            kind: Few,
            name: String,
        }
    )
    .check(&lock, true)
    .unwrap();
    let renamed = offering!(
        struct Offered {
            #[serde(alias = "age")]
            years: u8,
            kind: Few,
        }
    );
    #[bombay::command_bus(routes(Team: [Assign]), projections(Employee))]
    struct Without;
    for (changed, words) in [
        (
            offering!(
                struct Offered {
                    kind: Few,
                }
            ),
            "lost or renamed the field `age`",
        ),
        (renamed, "lost or renamed the field `age`"),
        (
            offering!(
                struct Offered {
                    age: u16,
                    kind: Few,
                }
            ),
            "the type of `age` has changed",
        ),
        (
            offering!(
                struct Offered {
                    age: u8,
                    kind: More,
                }
            ),
            "the new variant `kind.B`",
        ),
        (LockOf::bus::<Without>(), "other services may still mirror it"),
    ] {
        let error = changed.check(&lock, true).unwrap_err();
        assert!(error.contains(words) && error.contains("version 1 of the offer people"), "{error}");
    }
}

#[test]
fn s13_the_lock_has_a_mirror_raise_its_version_when_its_rows_change() {
    #[bombay::mirror(name = "neighbour", key = u32, from = "head", offer = "people", per_tenant)]
    #[derive(Serialize, Deserialize)]
    struct Wider {
        name: String,
        letters: u8,
    }
    #[bombay::command_bus(routes(Team: [Assign]), mirrors(Wider))]
    struct Later;

    let lock = LockOf::bus::<Franchise>().check("", true).unwrap().0;
    let error = LockOf::bus::<Later>().check(&lock, true).unwrap_err();
    assert!(error.contains("raise its `version`"), "{error}");
}

#[test]
fn s13_s20_the_diagram_shows_what_passes_between_services() {
    let (head, branch) = (Head::diagram(), Branch::diagram());
    for (diagram, part) in [
        (&head, "offer people v1"),
        (&head, "service branch"),
        (&branch, "mirror colleague v1"),
        (&branch, "effect head.counter"),
    ] {
        assert!(diagram.contains(part), "{diagram}");
    }
}
