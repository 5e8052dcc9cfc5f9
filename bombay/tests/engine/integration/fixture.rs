//! What an inbox and a mirror store, in the fixtures of each format.

use std::fs::File;

use bombay::ViewState;

use super::mirrors::{current, names};
use super::offices::{Assign, Colleague};
use super::services::{Endpoint, assign, letters};
use crate::bank::{Open, id};
use crate::fixture::{FORMATS, file};
use crate::site::{Site, run};

#[cfg(feature = "personal")]
pub async fn write(fixtures: &std::path::Path) {
    let (endpoint, create) = (Endpoint::new(), |name| File::create(fixtures.join(name)).unwrap());
    let (archive, press) = (endpoint.archive(&Site::memory()).await, endpoint.press(Site::memory().options()).await);
    press.write("k", &["one", "two"]).await;
    press.write("j", &["deposit ann"]).await;
    press.delivered().await;
    archive.export(create("inbox-export")).await.unwrap();

    let endpoint = Endpoint::new();
    let (head, branch) =
        (endpoint.head(Site::memory().options()).await, endpoint.branch(Site::memory().options()).await);
    assign(&head, Assign::one(1, "ann")).await;
    assert_eq!(current(&branch).await, ["1=ann"]);
    head.export(create("offer-export")).await.unwrap();
    branch.export(create("mirror-export")).await.unwrap();
}

async fn imported(format: u32, name: &str) -> Site {
    let site = Site::fjall();
    site.store.import(File::open(file(format, name)).unwrap()).await.unwrap();
    site
}

#[test]
fn s10_an_inbox_of_each_format_knows_what_it_has_received_and_can_retry_its_letter() {
    run(async {
        for format in FORMATS {
            let (site, endpoint) = (imported(format, "inbox-export").await, Endpoint::new());
            let (archive, press) = (endpoint.archive(&site).await, endpoint.press(Site::memory().options()).await);
            press.write("k", &["one", "two", "three"]).await;
            press.delivered().await;
            assert_eq!(archive.lines("k").await, ["one", "two", "three"]);

            archive.ask(&id("ann"), Open).await.unwrap();
            archive.dead_letters().retry(&letters(&archive).await[0]).await.unwrap();
            assert_eq!(archive.lines("j").await, ["deposit ann"]);
        }
    });
}

#[test]
fn s13_a_mirror_of_format_2_is_current_without_its_source_and_goes_on_with_it() {
    run(async {
        let (site, source) = (imported(2, "mirror-export").await, imported(2, "offer-export").await);
        let endpoint = Endpoint::new();
        let branch = endpoint.branch(site.options()).await;
        assert_eq!(names(&branch).await, ["1=ann"]);
        assert_eq!(branch.view::<Colleague>().state().await, Ok(ViewState::Current));

        let head = endpoint.head(source.options()).await;
        assign(&head, Assign::one(2, "bob")).await;
        assert_eq!(current(&branch).await, ["1=ann", "2=bob"]);
    });
}
