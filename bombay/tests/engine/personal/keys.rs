//! Master keys, key stores, and what happens if one is missing, wrong or old.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bombay::intercept::{Call, Interceptor, Next, Outcome};
use bombay::personal::{KeyService, KeyStore, MasterKey};
use bombay::{BoxError, Error, Options, Store};

use super::Premises;
use super::club::{self, *};
use crate::bank::id;
use crate::postgres::Schema;
use crate::site::{Site, run};

fn master(digits: &[&str]) -> MasterKey {
    Vec::from_iter(digits.iter().map(|pair| pair.repeat(32))).join(",").parse().unwrap()
}

async fn name_of(premises: &Premises, keys: KeyStore, member: &str) -> Result<Option<String>, Error> {
    let club = club::open(premises.options().keys(keys), &premises.post).await?;
    let name = club.query(&id(member), Name).await;
    club.shutdown().await?;
    Ok(name?.get())
}

async fn add(premises: &Premises, keys: KeyStore, member: &str) {
    let club = premises.club_with(|options| options.keys(keys)).await;
    club.ask(&id(member), join("Kim", member)).await.unwrap();
    club.shutdown().await.unwrap();
}

fn copy_of(directory: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(directory).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    assert!(matches!(&result, Err(Error::KeyStore(why)) if why.contains(cause)), "{result:?}");
}

/// It would let a command pass that it cannot read.
struct Guard;

impl Interceptor for Guard {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        assert!(call.command::<Sponsor>().is_none_or(|it| it.by.get() != Some(id("Kim"))));
        next.run().await
    }
}

#[test]
fn p04_a_missing_or_wrong_key_is_an_error_and_never_an_erasure() {
    run(async {
        let (premises, directory) = (Premises::of(Site::memory()), tempfile::tempdir().unwrap());
        let keys_in = |directory: &Path| KeyStore::directory(directory, master(&["01"]));
        add(&premises, keys_in(directory.path()), "ann").await;
        let older = copy_of(directory.path());
        add(&premises, keys_in(directory.path()), "bob").await;

        assert_names(
            name_of(&premises, KeyStore::directory(directory.path(), master(&["02"])), "ann").await,
            "master key is not",
        );
        assert_names(name_of(&premises, keys_in(&directory.path().join("empty")), "ann").await, "has none");
        let other = Premises::of(Site::memory());
        add(&other, other.keys.clone(), "ann").await;
        assert_names(name_of(&premises, other.keys.clone(), "ann").await, "not the one");
        assert_names(club::open(premises.site.options(), &premises.post).await, "no key store");

        assert_eq!(name_of(&premises, keys_in(older.path()), "ann").await, Ok(Some(id("Kim"))));
        assert_names(name_of(&premises, keys_in(older.path()), "bob").await, "not in the key store");
        let club = premises.club_with(|options| options.keys(keys_in(older.path()))).await;
        assert_names(club.history::<Member>(&id("bob")).await, "not in the key store");
        assert_names(
            club.view::<Card>()
                .get(&id("bob"))
                .await
                .map(|row| row.ok_or(()))
                .and(club.state::<Member>(&id("bob"), club.now()).await),
            "not in the key store",
        );

        club.shutdown().await.unwrap();
        let club = premises.club_with(|options| options.keys(keys_in(directory.path()))).await;
        let name = club.query(&id("bob"), Name).await.unwrap();
        club.shutdown().await.unwrap();
        let club = premises.club_with(|options| options.keys(keys_in(older.path())).intercept(Guard)).await;
        let unguarded = club.ask(&id("ann"), Sponsor { by: name }).await;
        assert_names(unguarded.map_err(|error| error.fault().unwrap().clone()), "not in the key store");

        let bare = club::open(Options::new(Store::memory()), &premises.post).await.unwrap();
        let refused = bare.ask(&id("ann"), join("Kim", "kim")).await.unwrap_err();
        assert!(matches!(refused.fault(), Some(Error::Wiring(why)) if why.contains("Options::keys")), "{refused:?}");
    });
}

#[test]
fn p04_an_older_backup_of_the_keys_does_not_bring_back_whom_the_data_knows_as_forgotten() {
    run(async {
        let (premises, directory) = (Premises::of(Site::memory()), tempfile::tempdir().unwrap());
        let keys_in = |directory: &Path| KeyStore::directory(directory, master(&["01"]));
        add(&premises, keys_in(directory.path()), "ann").await;
        let older = copy_of(directory.path());
        let club = premises.club_with(|options| options.keys(keys_in(directory.path()))).await;
        club.forget("member/ann").await.unwrap();
        club.shutdown().await.unwrap();
        assert_eq!(name_of(&premises, keys_in(older.path()), "ann").await, Ok(None));
    });
}

async fn rotate(keys: impl Fn(MasterKey) -> KeyStore) {
    let premises = Premises::of(Site::memory());
    add(&premises, keys(master(&["01"])), "ann").await;
    add(&premises, keys(master(&["02", "01"])), "bob").await;
    assert_names(name_of(&premises, keys(master(&["02"])), "bob").await, "master key is not");
    assert_names(name_of(&premises, keys(master(&["01"])), "bob").await, "another master key");
    assert_eq!(keys(master(&["02", "01"])).rotate().await, Ok(2));
    for member in ["ann", "bob"] {
        assert_eq!(name_of(&premises, keys(master(&["02"])), member).await, Ok(Some(id("Kim"))));
    }
    assert_names(name_of(&premises, keys(master(&["01"])), "ann").await, "master key is not");
}

#[test]
fn p04_after_a_rotation_only_the_new_master_key_opens_anything() {
    let (directory, schema) = (tempfile::tempdir().unwrap(), Schema::new());
    run(rotate(|master| KeyStore::directory(directory.path(), master)));
    run(rotate(|master| KeyStore::postgres(schema.store(), master)));
}

#[derive(Clone, Default)]
struct Vault {
    is_down: Arc<AtomicBool>,
}

impl KeyService for Vault {
    async fn wrap(&self, context: &[u8], key: &[u8]) -> Result<Vec<u8>, BoxError> {
        if self.is_down.load(Relaxed) { Err("sealed".into()) } else { master(&["09"]).wrap(context, key).await }
    }

    async fn unwrap(&self, context: &[u8], wrapped: &[u8]) -> Result<Option<Vec<u8>>, BoxError> {
        if self.is_down.load(Relaxed) { Err("sealed".into()) } else { master(&["09"]).unwrap(context, wrapped).await }
    }
}

#[test]
fn p04_a_key_service_that_is_down_stores_nothing_and_erases_nothing() {
    run(async {
        let (directory, vault) = (tempfile::tempdir().unwrap(), Vault::default());
        let premises =
            Premises { keys: KeyStore::directory(directory.path(), vault.clone()), ..Premises::of(Site::memory()) };
        let (club, ann) = (premises.club().await, id("ann"));
        vault.is_down.store(true, Relaxed);
        let failed = club.ask(&ann, join("Kim", "kim")).await.unwrap_err();
        assert!(matches!(failed.fault(), Some(Error::Store(why)) if why.contains("sealed")), "{failed:?}");
        assert_eq!(club.query(&ann, Name).await, Err(Error::NotFound));
        vault.is_down.store(false, Relaxed);
        club.ask(&ann, join("Kim", "kim")).await.unwrap();
        assert_eq!(club.query(&ann, Name).await.unwrap().get(), Some(id("Kim")));
    });
}

#[test]
fn keys_cannot_share_the_datas_schema_or_directory() {
    run(async {
        let schema = Schema::new();
        let options = schema.site().options().keys(KeyStore::postgres(schema.store(), master(&["01"])));
        assert_names(club::open(options, &Post::default()).await, "a schema of their own");
        let data = tempfile::tempdir().unwrap();
        let options = Options::new(data.path()).keys(KeyStore::directory(data.path().join("keys"), master(&["01"])));
        assert_names(club::open(options, &Post::default()).await, "keep them apart");
    });
}
