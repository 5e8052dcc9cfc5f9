//! What only a real S3 store shows: the check at the start, and objects that have come past Bombay's URLs.

use std::time::Duration;

use bombay::Error;
use bombay::blobs::{BlobStatus, BlobStore, S3, S3Credentials};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use super::Depot;
use super::archive::*;
use crate::bank::id;
use crate::site::{Site, run};

const MINUTE: Duration = Duration::from_mins(1);

pub fn url() -> String {
    std::env::var("BOMBAY_S3").expect("run this under .ci/with-garage")
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

fn bucket() -> (Bucket, Credentials) {
    let url = url();
    let (endpoint, name) = url.rsplit_once('/').unwrap();
    let bucket = Bucket::new(endpoint.parse().unwrap(), UrlStyle::Path, name.to_owned(), "garage").unwrap();
    (bucket, Credentials::from_env().unwrap())
}

pub async fn list(folder_url: &str) -> Vec<String> {
    let (bucket, key) = bucket();
    let mut listing = bucket.get_object(Some(&key), "");
    listing.query_mut().insert("list-type", "2");
    listing.query_mut().insert("prefix", format!("{}/", folder_url.rsplit('/').next().unwrap()));
    let page = http().get(listing.sign(MINUTE)).send().await.unwrap().error_for_status().unwrap().text().await.unwrap();
    page.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0.into()).collect()
}

mod s14_the_bucket_is_checked_at_the_start_and_never_created {
    use super::*;

    #[test]
    #[ignore = "needs .ci/with-garage"]
    fn garage() {
        run(async {
            let refusal =
                async |store: BlobStore| open(Site::memory().options().blobs(store)).await.unwrap_err().to_string();
            for _ in 0..2 {
                assert!(
                    refusal(S3::new(url() + "-typo").into()).await.contains("does not exist, and Bombay creates none")
                );
            }
            let key_id = std::env::var("AWS_ACCESS_KEY_ID").unwrap();
            let wrong_key =
                refusal(S3::new(url()).credentials(move || S3Credentials::new(&key_id, "hunter2")).into()).await;
            assert!(wrong_key.contains("403 Forbidden; check the key") && !wrong_key.contains("X-Amz"), "{wrong_key}");
            assert!(refusal(S3::new(url()).region("mars").into()).await.contains("the region"));
            let closed = format!("http://{}/blobs", crate::cluster::free_address().trim_start_matches("tcp/"));
            assert!(refusal(S3::new(closed).into()).await.contains("cannot be reached"));
            let elsewhere = BlobStore::from(S3::new(url())).public_url("http://localhost/other");
            assert!(refusal(elsewhere).await.contains("does not name the bucket"));
        });
    }
}

mod s14_an_object_with_other_bytes_another_size_or_another_type_is_never_confirmed {
    use super::*;

    /// The store itself refuses these at Bombay's URLs, so here someone with the bucket's key swaps the object.
    #[test]
    #[ignore = "needs .ci/with-garage"]
    fn garage() {
        const SHA256_OF_EVIL: &str = "tcH7Lvxta0Z0wv3MSM4BtDo7fAN2PAwzVd4Ame4PjHM=";
        const SHA256_OF_GOOD: &str = "dw5gdiTWiSZcpsRIhNCAfZsFTSPEc8EGxyvp3gi3N2w=";
        let swaps = [
            ("evil", PDF, Some(SHA256_OF_EVIL), "another SHA-256"),
            ("evil", PDF, None, "SHA-256"),
            ("longer", PDF, None, "another size"),
            ("good", "text/html", Some(SHA256_OF_GOOD), "another type"),
        ];
        run(async {
            for (body, content_type, checksum, why) in swaps {
                let (depot, file) = (Depot::in_garage(Site::memory()), pdf(b"good"));
                let is_down = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
                let scanner = is_down.clone();
                let check = move |_, _| {
                    let is_down = scanner.load(std::sync::atomic::Ordering::Relaxed);
                    async move { if is_down { Err(Error::Busy.into()) } else { Ok(()) } }
                };
                let archive = open(depot.options().check_blobs(Folder::SCANS, check)).await.unwrap();
                archive.ask(&id("a"), attach(&file)).await.unwrap();
                archive.blobs().upload(file.id(), &b"good"[..]).await.unwrap_err();
                is_down.store(false, std::sync::atomic::Ordering::Relaxed);

                let ((bucket, key), objects) = (bucket(), depot.place.objects().await);
                let (mut put, mut headers) =
                    (bucket.put_object(Some(&key), &objects[0]), vec![("content-type", content_type)]);
                headers.extend(checksum.map(|checksum| ("x-amz-checksum-sha256", checksum)));
                headers.iter().for_each(|(name, value)| put.headers_mut().insert(*name, *value));
                let request =
                    headers.iter().fold(http().put(put.sign(MINUTE)), |it, (name, value)| it.header(*name, *value));
                request.body(body).send().await.unwrap().error_for_status().unwrap();

                depot.site.clock.run_for(&archive, HOUR).await.unwrap();
                let heard = archive.query(&id("a"), Files).await.unwrap().remove(0);
                assert_eq!(heard.status(), BlobStatus::Failed);
                assert!(heard.failure().unwrap().contains(why), "{heard:?}");
                depot.site.clock.run_for(&archive, DAY).await.unwrap();
                assert_eq!(depot.count().await, 0);
            }
        });
    }
}

mod a_key_that_is_renewed_signs_from_then_on {
    use std::sync::{Arc, Mutex};

    use super::*;

    #[test]
    #[ignore = "needs .ci/with-garage"]
    fn garage() {
        run(async {
            let (valid, file) = (S3Credentials::new(bucket().1.key(), bucket().1.secret()), pdf(b"x"));
            let current = Arc::new(Mutex::new(valid.clone()));
            let (key, folder) = (current.clone(), format!("{}/{:x}", url(), fastrand::u64(..)));
            let store = S3::new(folder).credentials(move || key.lock().unwrap().clone());
            let archive = open(Site::memory().options().blobs(store)).await.unwrap();
            archive.ask(&id("a"), attach(&file)).await.unwrap();
            *current.lock().unwrap() = S3Credentials::temporary(bucket().1.key(), "expired", "token");
            assert!(matches!(archive.blobs().upload(file.id(), &b"x"[..]).await, Err(Error::Store(_))));
            *current.lock().unwrap() = valid;
            archive.blobs().upload(file.id(), &b"x"[..]).await.unwrap();
        });
    }
}
