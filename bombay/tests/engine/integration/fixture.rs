//! What an inbox stores, in the fixture of format 1.

use std::fs::File;
use std::path::Path;

use super::services::{Endpoint, letters};
use crate::bank::{Open, id};
use crate::site::{Site, run};

pub async fn write(file: &Path) {
    let endpoint = Endpoint::new();
    let (archive, press) = (endpoint.archive(&Site::memory()).await, endpoint.press(Site::memory().options()).await);
    press.write("k", &["one", "two"]).await;
    press.write("j", &["deposit ann"]).await;
    press.delivered().await;
    archive.export(File::create(file).unwrap()).await.unwrap();
}

#[test]
fn s10_an_inbox_of_format_1_knows_what_it_has_received_and_can_retry_its_letter() {
    run(async {
        let (site, endpoint) = (Site::fjall(), Endpoint::new());
        site.store.import(File::open(Path::new(crate::fixture::FOLDER).join("inbox-export")).unwrap()).await.unwrap();
        let (archive, press) = (endpoint.archive(&site).await, endpoint.press(Site::memory().options()).await);
        press.write("k", &["one", "two", "three"]).await;
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["one", "two", "three"]);

        archive.ask(&id("ann"), Open).await.unwrap();
        archive.dead_letters().retry(&letters(&archive).await[0]).await.unwrap();
        assert_eq!(archive.lines("j").await, ["deposit ann"]);
    });
}
