//! A projection with a partition key.

use bombay::{Error, Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use crate::bank::*;

/// A line of a journal. It also lands in another journal's rows if it says so.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    text: String,
}

fn add_line<P>(rows: &mut Rows<P>, recorded: &Recorded<Journal>, row: impl Fn(String) -> P)
where
    P: bombay::Projection<Key = (String, u64)>,
{
    let JournalEvent::Written(text) = &recorded.event;
    let journal = text.strip_prefix("to ").unwrap_or(&recorded.id);
    rows.insert(&(id(journal), recorded.version.get()), row(text.clone()));
}

#[bombay::projection(name = "line", key = (String, u64), partition = String)]
impl Line {
    #[on(Journal)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Journal>) {
        add_line(rows, recorded, |text| Self { text });
    }
}

#[derive(Serialize, Deserialize)]
struct WholeLine(String);

#[bombay::projection(name = "line", key = (String, u64))]
impl WholeLine {
    #[on(Journal)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Journal>) {
        add_line(rows, recorded, Self);
    }
}

#[derive(Serialize, Deserialize)]
struct NewLine(String);

#[bombay::projection(name = "line", version = 2, key = (String, u64), partition = String)]
impl NewLine {
    #[on(Journal)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Journal>) {
        add_line(rows, recorded, Self);
    }
}

/// How often a text was written, in any journal.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Uses(u32);

fn text_of(Recorded { event: JournalEvent::Written(text), .. }: &Recorded<Journal>) -> Option<String> {
    (!text.is_empty()).then(|| text.clone())
}

#[bombay::projection(name = "uses", key = String, partition = String)]
impl Uses {
    #[on(Journal, correlate = text_of)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Journal>) -> Result<(), RowError> {
        rows.entry(&text_of(recorded).unwrap()).map(|uses| uses.0 += 1)
    }
}

#[bombay::command_bus(routes(Journal: [Write]), projections(Line, Uses))]
struct Split;

#[bombay::command_bus(routes(Journal: [Write]), projections(WholeLine))]
struct Whole;

#[bombay::command_bus(routes(Journal: [Write]), projections(NewLine, Uses))]
struct Newer;

on_every_store! {
    async fn c05_an_event_that_touches_another_partition_keys_row_is_a_dead_letter(site) {
        let bus = Split::open(site.options()).await.unwrap();
        for (journal, text) in [("ann", "hello"), ("ann", "to bob"), ("bob", "hello"), ("bob", "")] {
            bus.ask(&id(journal), Write(id(text))).await.unwrap();
        }
        let lines = bus.view::<Line>().caught_up().range(..).await.unwrap();
        assert_eq!(lines.iter().map(|(_, line)| &line.text).collect::<Vec<_>>(), ["hello", "hello", ""]);
        let reason = r#"an event with the partition key "ann" touched the row "bob/2", which belongs to another; mend the handler, or find the key with `correlate`"#;
        assert_eq!(bus.dead_letters().list(None, 9).await.unwrap()[0].reason, reason);
        assert_eq!(bus.view::<Uses>().caught_up().range(..).await, Ok(vec![(id("hello"), Uses(2)), (id("to bob"), Uses(1))]));
    }

    async fn c05_adding_or_removing_a_partition_key_needs_a_new_version(site) {
        let whole = Whole::open(site.options()).await.unwrap();
        whole.ask(&id("ann"), Write(id("hello"))).await.unwrap();
        whole.settle().await.unwrap();
        whole.shutdown().await.unwrap();
        let refusal = "`projection:line@1` was built without a `partition`, and now has one; raise its `version`";
        assert_eq!(Split::open(site.options()).await.err(), Some(Error::Wiring(id(refusal))));

        let newer = Newer::open(site.options()).await.unwrap();
        newer.settle().await.unwrap();
        newer.shutdown().await.unwrap();
        let split = Split::open(site.options()).await.expect("version 2 has deleted version 1");
        assert_eq!(split.view::<Line>().caught_up().range(..).await.unwrap().len(), 1);
        split.shutdown().await.unwrap();
        assert!(matches!(Whole::open(site.options()).await, Err(Error::Wiring(why)) if why.contains("now has none")));
    }
}

#[cfg(feature = "cluster")]
mod cluster {
    use bombay::__private::Faults;
    use bombay::Store;
    use futures_util::future::join_all;

    use super::*;
    use crate::cluster::Rig;
    use crate::postgres::texts;
    use crate::site::run;

    const JOURNALS: usize = 90;

    async fn write_to_all<B: bombay::wiring::CommandBus>(bus: &bombay::Bus<B>, text: &str)
    where
        Write: bombay::wiring::HandledBy<B, Target = Journal>,
    {
        let write = async |journal: usize| {
            bus.ask(&journal.to_string(), Write(format!("{text} {}", journal % 30))).await.unwrap()
        };
        join_all((0..JOURNALS).map(write)).await;
    }

    #[test]
    fn c05_every_node_folds_its_share_once_while_partitions_move_and_in_a_rebuild() {
        run(async {
            let (mut rig, faults) = (Rig::new(), [(); 3].map(|()| Faults::default()));
            let mut nodes = Vec::new();
            for faults in &faults {
                let store = Store::from(rig.schema.store()).with_faults(faults);
                nodes.push(Split::open(bombay::Options::new(store).cluster(rig.cluster())).await.unwrap());
                write_to_all(&nodes[0], "a").await;
            }
            rig.spread_over(3).await;
            let before = faults.each_ref().map(Faults::rows_written);
            write_to_all(&nodes[1], "a").await;
            assert_eq!(nodes[2].view::<Line>().caught_up().range(..).await.unwrap().len(), 4 * JOURNALS);
            assert!(faults.iter().zip(before).all(|(faults, before)| faults.rows_written() > before));
            let receipt = nodes[0].ask(&id("last"), Write(id("b"))).await.unwrap();
            assert_eq!(nodes[1].view::<Uses>().after(&receipt).get(&id("b")).await, Ok(Some(Uses(1))));

            let (mut newer, sql) = (Vec::new(), rig.schema.sql().await);
            let left = r"SELECT key::text FROM cells WHERE key LIKE '%projection:line@1%' OR key LIKE 'line\000\000\000\000\001%'";
            let early = r"SELECT xmin::text FROM cells WHERE key = 'projection:line@1'";
            let first_checkpoint = texts(&sql, early).await;
            for old in nodes {
                newer.push(Newer::open(rig.site.options().cluster(rig.cluster())).await.unwrap());
                rig.spread_over(4).await;
                write_to_all(&old, "a").await;
                // A node that still runs version 1 must find it whole, or it would run its SQL a second time.
                newer[0].settle().await.unwrap();
                assert_eq!(texts(&sql, early).await, first_checkpoint);
                old.shutdown().await.unwrap();
            }
            rig.spread_over(3).await;
            newer[0].settle().await.unwrap();
            assert_eq!(newer[1].view::<NewLine>().range(..).await.unwrap().len(), 7 * JOURNALS + 1);
            let uses = newer[2].view::<Uses>().range(..id("b")).await.unwrap();
            assert_eq!(uses.iter().map(|(_, uses)| uses.0).collect::<Vec<_>>(), [21; 30]);
            crate::site::until(async || texts(&sql, left).await.is_empty()).await;
        });
    }

    #[cfg(feature = "service")]
    #[test]
    fn c05_a_live_view_hears_from_every_node_also_from_one_that_joins_later() {
        use crate::service::client::Client;
        use crate::service::{MEMBER, Trusting};

        run(async {
            let mut rig = Rig::new();
            let mut nodes = vec![Split::open(rig.site.options().cluster(rig.cluster())).await.unwrap()];
            let service = bombay::service::Service::new("lines", Trusting).view::<Line>("notes", MEMBER);
            let client = Client(service.router(&nodes[0]).unwrap(), id("ann"));
            let mut events = client.watch("").await;
            assert_eq!(events.next().await, "RESET");
            for text in ["a", "b"] {
                nodes.push(Split::open(rig.site.options().cluster(rig.cluster())).await.unwrap());
                rig.spread_over(nodes.len()).await;
                // One at a time, so that no reading of all rows can make up for a change that was not announced.
                for journal in 0..20 {
                    nodes[0].ask(&format!("{text}{journal}"), Write(id(text))).await.unwrap();
                    while !events.next().await.contains(&format!("{text}{journal}/1={text}")) {}
                }
            }
        });
    }
}
