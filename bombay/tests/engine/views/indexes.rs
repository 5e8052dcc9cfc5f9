//! Indexes from Rust: reading them, and keeping them through releases.

use bombay::__private::{Commits, LockOf, Mishap};
use bombay::{Cursor, Error, Recorded, Rows, ViewQuery, ViewState};
use serde::{Deserialize, Serialize};

use super::tasks::*;
use crate::site::{Site, until};

/// Pages through `query` to its end and back to its start.
async fn all_rows(query: &ViewQuery<'_, Task>, size: usize) -> Vec<(TaskId, Task)> {
    let mut pages = vec![query.page(None, size).await.unwrap()];
    while let Some(next) = &pages.last().unwrap().next {
        let next = Cursor::from(next.to_string());
        pages.push(query.page(Some(&next), size).await.unwrap());
        assert!(!pages.last().unwrap().rows.is_empty(), "only the last page has no `next`");
    }
    assert_eq!(pages[0].previous, None);
    for pair in pages.windows(2) {
        let before = query.page(pair[1].previous.as_ref(), size).await.unwrap();
        assert_eq!((&before.rows, &before.next), (&pair[0].rows, &pair[0].next));
        assert_eq!(before.previous, pair[0].previous);
    }
    pages.into_iter().flat_map(|page| page.rows).collect()
}

/// Compares `query` with the tasks to which `place` gives a place, sorted by that.
async fn compare<K: Ord>(
    query: ViewQuery<'_, Task>,
    model: &Model,
    random: &mut fastrand::Rng,
    place: impl Fn(&Task) -> Option<K>,
) {
    let mut expected = Vec::from_iter(model.clone().into_iter().filter(|(_, task)| place(task).is_some()));
    expected.sort_by_key(|(key, task)| (place(task), *key));
    let query = if random.bool() {
        expected.reverse();
        query.descending()
    } else {
        query
    };
    assert_eq!(all_rows(&query, random.usize(1..30)).await, expected);
    assert_eq!(query.count().await.unwrap(), expected.len() as u64);
}

pub async fn compare_all(office: &Office, model: &Model, random: &mut fastrand::Rng) {
    let (view, owner, tag) = (office.view::<Task>().caught_up(), OWNERS[random.usize(..3)], TAGS[random.usize(..4)]);
    let (status, due, cost) = (STATUSES[random.usize(..3)], moment(random), random.i32(-5..6) * 128);
    let is_owned = |task: &Task| task.owner.as_deref() == Some(owner);
    compare(view.by_key(..), model, random, |_| Some(())).await;
    compare(view.by(Task::QUEUE), model, random, |task| Some((task.owner.clone(), task.status, task.due))).await;
    compare(view.by(Task::QUEUE.under(owner)), model, random, |task| is_owned(task).then_some((task.status, task.due)))
        .await;
    compare(view.by(Task::QUEUE.under(&None).range(status..)), model, random, |task| {
        (task.owner.is_none() && task.status >= status).then_some((task.status, task.due))
    })
    .await;
    compare(view.by(Task::QUEUE.under(owner).under(&status).under(&due)), model, random, |task| {
        (is_owned(task) && (task.status, task.due) == (status, due)).then_some(())
    })
    .await;
    compare(view.by(Task::QUEUE.among([owner, "bob"]).among(&STATUSES[1..]).range(..=due)), model, random, |task| {
        let is_listed = is_owned(task) || task.owner.as_deref() == Some("bob");
        (is_listed && task.status != Status::Open && task.due <= due).then_some(task.due)
    })
    .await;
    compare(view.by(Task::BY_COST.under(&status).range(cost..cost + 400)), model, random, |task| {
        (task.status == status && (cost..cost + 400).contains(&task.cost)).then_some(task.cost)
    })
    .await;
    compare(view.by(Task::BY_TAG), model, random, |task| Some((task.tags.iter().min()?.clone(), task.cost))).await;
    compare(view.by(Task::BY_TAG.among([tag, "blue"])), model, random, |task| {
        task.tags.iter().any(|own| own == tag || own == "blue").then_some(task.cost)
    })
    .await;
    let search = ["ro", "ROOF kit", "rol ann", "por", "4", "z"][random.usize(..6)];
    let found = view.by(Task::BY_WORD.search(search));
    let mut keys = Vec::from_iter(all_rows(&found, random.usize(1..9)).await.into_iter().map(|(key, _)| key));
    keys.sort();
    let expected = model.iter().filter(|(_, task)| task.is_found_by(&search.to_lowercase())).map(|(key, _)| *key);
    assert_eq!((found.count().await.unwrap(), &keys), (keys.len() as u64, &expected.collect()), "{search}");
}

#[derive(bombay::Indexed, Serialize, Deserialize)]
#[index(by_name = (name, rank))]
struct Named {
    name: String,
    rank: i32,
}

#[bombay::projection(name = "named", key = String)]
impl Named {
    #[on(Sheet)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Sheet>) {
        let SheetEvent::Edited(Edit(edits)) = &recorded.event else { return };
        for (number, task) in edits {
            let Task { title, cost, .. } = task.clone().unwrap();
            rows.insert(&format!("{number:\0<512}"), Self { name: title, rank: cost });
        }
    }
}

#[bombay::command_bus(routes(Sheet: [Edit]), projections(Named))]
struct Names;

on_every_store! {
    async fn q01_q02_q03_every_index_equals_a_plain_sort_and_filter(site) {
        let (office, mut model, random) = (Office::open(site.options()).await.unwrap(), Model::new(), &mut fastrand::Rng::with_seed(1));
        for round in 0..8 {
            let mishap = [Mishap::Lost, Mishap::Unacknowledged, Mishap::Conflict, Mishap::InFlight][round % 4];
            site.faults.plan(Commits::Of("projection:task@1"), mishap);
            stir(&office, &mut model, random, 20).await;
            compare_all(&office, &model, random).await;
        }
        assert_eq!((site.faults.planned(), office.view::<Task>().state().await), (0, Ok(ViewState::Current)));
    }

    async fn q01_q07_an_index_that_comes_later_is_built_in_the_background_and_again_after_a_rollback(site) {
        let (mut model, random) = (Model::new(), &mut fastrand::Rng::with_seed(2));
        for _ in 0..2 {
            let earlier = EarlierOffice::open(site.options()).await.unwrap();
            stir(&earlier, &mut model, random, 300).await;
            earlier.settle().await.unwrap();
            let by_size = earlier.view::<EarlierTask>().by(EarlierTask::BY_SIZE);
            assert_eq!(by_size.count().await, Ok(model.len() as u64));
            earlier.shutdown().await.unwrap();

            site.faults.hold(Commits::OfIndexes);
            let office = Office::open(site.options()).await.unwrap();
            until(async || site.faults.held() > 0).await;
            let view = office.view::<Task>();
            assert_eq!(view.state().await, Ok(ViewState::Building));
            assert!(view.by(Task::QUEUE).page(None, 5).await.unwrap().is_building);
            let renamed = view.by(Task::BY_DUE).page(None, 10_000).await.unwrap();
            assert_eq!((renamed.is_building, renamed.rows.len()), (false, model.len()));

            stir(&office, &mut model, random, 300).await;
            site.faults.plan(Commits::OfIndexes, Mishap::Unacknowledged);
            site.faults.release();
            compare_all(&office, &model, random).await;
            assert_eq!(view.state().await, Ok(ViewState::Current));
            office.shutdown().await.unwrap();
        }
    }

    async fn q02_a_page_reads_its_own_rows_and_one_more_however_large_the_table(site) {
        let office = Office::open(site.options()).await.unwrap();
        office.put(0, (0..3_000).map(|number| (number, Task::plain(OWNERS[number as usize % 3], -(number as i32))))).await;
        let query = office.view::<Task>().by(Task::OWNED.under("bob").range(-2_000..)).descending();
        let (scanned, fetched) = (site.faults.rows_scanned(), site.faults.rows_fetched());
        let second = query.page(query.page(None, 50).await.unwrap().next.as_ref(), 50).await.unwrap();
        assert_eq!((second.rows[0].0, query.count().await), ((0, 152), Ok(667)));
        assert_eq!((site.faults.rows_scanned() - scanned, site.faults.rows_fetched() - fetched), (102, 0));

        let of_another_order = office.view::<Task>().by(Task::BY_DUE).page(second.next.as_ref(), 5).await;
        assert!(matches!(of_another_order, Err(Error::Invalid(why)) if why.contains("none of this order")));
        assert!(query.page(Some(&Cursor::from("é".to_owned())), 5).await.is_err());
        assert_eq!(query.page(None, 10_001).await.unwrap_err(), Error::TooMany(10_000));
    }

    async fn q01_values_that_are_longer_than_an_entry_holds_are_still_told_apart(site) {
        let names = Names::open(site.options()).await.unwrap();
        let name = |end: u32| format!("{}{end}", "\0".repeat(100_000));
        let edit = Edit((0..3).map(|number| (number, Some(Task { title: name(number), ..Task::plain("", 0) }))).collect());
        let view = names.view::<Named>().after(&names.ask(&0, edit).await.unwrap());
        assert_eq!(view.by(Named::BY_NAME.under(&name(1))).count().await, Ok(1));
        assert_eq!(view.by(Named::BY_NAME.range(..name(2))).count().await, Ok(2));
        assert_eq!(view.by(Named::BY_NAME.range(name(1)..)).page(None, 9).await.unwrap().rows.len(), 2);
        assert_eq!(view.by(Named::BY_NAME.under(&"\0".repeat(200))).count().await, Ok(0));
    }

    async fn q07_a_view_behind_a_parked_event_or_a_rebuild_says_so(site) {
        site.faults.hold(Commits::Of("projection:cover@1"));
        let plain = Names::open(site.options()).await.unwrap();
        plain.ask(&0, Edit(vec![(1, Some(Task::plain("ann", 1)))])).await.unwrap();
        plain.shutdown().await.unwrap();
        let office = Office::open(site.options()).await.unwrap();
        assert_eq!(office.view::<Cover>().state().await, Ok(ViewState::Building));
        site.faults.release();
        office.settle().await.unwrap();
        assert_eq!(office.view::<Cover>().state().await, Ok(ViewState::Current));

        office.ask(&0, Raise(u32::MAX)).await.unwrap();
        until(async || office.view::<Task>().state().await == Ok(ViewState::Stalled)).await;
        let letter = office.dead_letters().list(None, 1).await.unwrap().remove(0);
        office.dead_letters().discard(&letter).await.unwrap();
        assert_eq!(office.view::<Task>().state().await, Ok(ViewState::Current));
    }
}

#[tokio::test]
async fn an_index_is_refused_by_name_on_a_store_in_format_1() {
    let site = Site::in_format_1();
    let refusal = Names::open(site.options()).await.unwrap_err().to_string();
    assert!(refusal.contains("the index `by_name` of the projection named needs format 2"), "{refusal}");
}

#[test]
fn the_schema_lock_notices_that_the_variants_of_a_key_have_moved() {
    macro_rules! release {
        ($bus:ident, $key:ident { $($variant:ident),* }, $row:ident) => {
            #[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
            enum $key { $($variant),* }

            #[derive(Serialize, Deserialize)]
            struct $row;

            #[bombay::projection(name = "staged", key = (String, $key))]
            impl $row {
                #[on(Sheet)]
                fn fold(_: &mut Rows<Self>, _: &Recorded<Sheet>) {}
            }

            #[bombay::command_bus(routes(Sheet: [Raise]), projections($row))]
            struct $bus;
        };
    }
    release!(First, FirstStage { Lodged, Heard }, FirstRow);
    release!(Appended, AppendedStage { Lodged, Heard, Closed }, AppendedRow);
    release!(Inserted, InsertedStage { Lodged, Closed, Heard }, InsertedRow);
    let (lock, _) = LockOf::bus::<First>().check("", true).unwrap();
    LockOf::bus::<Appended>().check(&lock, true).unwrap();
    assert!(LockOf::bus::<Inserted>().check(&lock, true).unwrap_err().contains("raise its `version`"));
}

#[tokio::test]
async fn q01_rows_that_another_release_cannot_read_leave_no_index_wrong() {
    macro_rules! release {
        ($bus:ident, $row:ident, $note:ty, $($index:tt)*) => {
            #[derive(bombay::Indexed, Serialize, Deserialize)]
            #[index($($index)*)]
            struct $row {
                cost: i32,
                size: Option<u16>,
                note: $note,
            }

            #[bombay::projection(name = "noted", key = u32)]
            impl $row {
                #[on(Sheet)]
                fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Sheet>) {
                    let SheetEvent::Edited(Edit(edits)) = &recorded.event else { return };
                    for (number, task) in edits {
                        match *task {
                            Some(Task { cost, size, .. }) => rows.insert(number, Self { cost, size, note: <$note>::MAX }),
                            None => rows.remove(number),
                        }
                    }
                }
            }

            #[bombay::command_bus(routes(Sheet: [Edit]), projections($row))]
            struct $bus;
        };
    }
    release!(Wide, WideRow, u16, by_cost = cost);
    release!(Narrow, NarrowRow, u8, by_cost = cost, by_size = size);
    release!(Latest, LatestRow, u16, by_cost = cost, by_size = size);
    let site = Site::memory();
    let wide = Wide::open(site.options()).await.unwrap();
    wide.ask(&0, Edit(vec![(1, Some(Task::plain("", 1))), (2, Some(Task::plain("", 2)))])).await.unwrap();
    wide.settle().await.unwrap();
    wide.shutdown().await.unwrap();
    let narrow = Narrow::open(site.options()).await.unwrap();
    narrow.ask(&0, Edit(vec![(1, None)])).await.unwrap();
    narrow.settle().await.unwrap();
    narrow.shutdown().await.unwrap();

    let latest = Latest::open(site.options()).await.unwrap();
    let view = latest.view::<LatestRow>().caught_up();
    for query in [view.by(LatestRow::BY_COST), view.by(LatestRow::BY_SIZE)] {
        assert_eq!(Vec::from_iter(query.page(None, 9).await.unwrap().rows.iter().map(|(key, _)| *key)), [2]);
    }
}
