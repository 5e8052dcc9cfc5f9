//! Forgets a person: destroys their key, and deletes what the key does not cover.
//!
//! The key store's list of the forgotten is the only record of what must be done. The data has two cursors into it: up
//! to where the entries and files have been deleted (`erase`), and up to where the application has been told. Whoever
//! finds a cursor behind moves it on. That finishes the work after a crash, after a restore, and in other services.

mod erase;
pub(crate) mod listing;

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::BoxError;
use bombay_runtime::platform::{self, BoxFuture, Shared, Stopwatch, catch_panic_async};
use futures_util::future::{join, select, select_all};

use crate::Error;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::context::keyring::{ADOPTER, FORGOTTEN, KEY_STORE, Keyring};
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::until_stopped;
use crate::store::Access;
use crate::store::format::Format;
use crate::store::keys::cache::KeyCache;
use crate::store::keys::{Erasure, IfMissing, KeyStore, ListCursor, is_key_store};
use crate::store::pages::TablePages;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Port, Table};

const RETRY_AFTER: Duration = Duration::from_secs(5);
/// An `on_forget` hook that takes longer than this has failed.
const HOOK_TIMEOUT: Duration = Duration::from_mins(1);

/// A subject that has been forgotten, for [`Options::on_forget`](crate::Options::on_forget).
///
/// See [`Options::on_forget`](crate::Options::on_forget) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forgotten {
    /// The name of its tenant, if it has one.
    pub tenant: Option<String>,
    /// What was given to [`Bus::forget`](crate::Bus::forget).
    pub subject: String,
}

type Hook = Box<dyn Fn(Forgotten) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) keys: Option<KeyStore>,
    pub(crate) hooks: Vec<Hook>,
}

/// What is done for each entry of the list.
#[derive(Clone, Copy)]
enum Step {
    Erase,
    Tell,
}

impl Step {
    /// The key of its cursor in [`Table::Marks`].
    fn mark(self) -> &'static [u8] {
        match self {
            Self::Erase => b"erased up to",
            Self::Tell => b"told of erasures up to",
        }
    }

    /// The cursor, also as it is stored.
    async fn cursor(self, store: &dyn Port) -> Result<(ListCursor, Option<Vec<u8>>), Error> {
        let stored = store.get(Table::Marks, self.mark()).await?;
        Ok((stored.as_deref().map(codec::decode).transpose()?.unwrap_or_default(), stored))
    }
}

/// Opens the key store of the bus whose first database is `store`.
pub(crate) async fn open_keyring(keys: Option<KeyStore>, store: &dyn Port, access: Access) -> Result<Keyring, Error> {
    let (is_sealed, writes) = (store.get(Table::Marks, KEY_STORE).await?.is_some(), access == Access::ReadWrite);
    let Some(keys) = keys else {
        let missing =
            || Error::KeyStore("the data has some, and no key store is given; use `Options::keys` or `--keys`".into());
        return if is_sealed && writes { Err(missing()) } else { Ok(Keyring::default()) };
    };
    if writes {
        store.format().require(Format::Two, "a personal value")?;
    }
    let adopter = store.get(Table::Marks, ADOPTER).await?;
    let adopter = adopter.map(|name| Tenant::named(&String::from_utf8_lossy(&name))).transpose()?;
    let erased = Step::Erase.cursor(store).await?.0;
    let cache = keys.open(access, if writes && !is_sealed { IfMissing::Create } else { IfMissing::Fail }).await?;
    cache.start_after(erased);
    if is_key_store(store).await? {
        return Err(Error::KeyStore("they are in the same store as the data; give them a schema of their own".into()));
    }
    Ok(Keyring { cache: Some(Shared::new(cache)), adopter, ..Keyring::default() })
}

pub(crate) struct Forgetter {
    tenancy: Tenancy,
    keys: Shared<KeyCache>,
    hooks: Vec<Hook>,
    /// Held by the task that moves a cursor on, for each [`Step`].
    turns: [tokio::sync::Mutex<()>; 2],
}

impl Forgetter {
    /// Erases what a restored backup has brought back, before anything reads it, and then follows the list in the
    /// background. There is no forgetter without a key store.
    pub(crate) async fn start(tenancy: &Tenancy, hooks: Vec<Hook>) -> Result<Option<Shared<Self>>, Error> {
        let Some(keys) = tenancy.keyring().cache.clone() else { return Ok(None) };
        let forgetter = Shared::new(Self { tenancy: tenancy.clone(), keys, hooks, turns: Default::default() });
        let writes = forgetter.context().access == Access::ReadWrite;
        if writes {
            forgetter.mend_list().await?;
            // What is out of reach now must not keep the rest of the bus from opening.
            if let Err(error) = forgetter.catch_up(Step::Erase).await {
                tracing::warn!(%error, "an erasure may not be finished yet");
            }
        }
        let (task, mut stop) = (forgetter.clone(), forgetter.context().stop.subscribe());
        platform::spawn(async move {
            let following = async {
                if writes {
                    task.follow_list().await;
                }
            };
            until_stopped(&mut stop, join(task.keys.keep_lease(), following)).await;
        });
        Ok(Some(forgetter))
    }

    fn context(&self) -> &EngineContext {
        &self.tenancy.first.context
    }

    /// The databases that have a cursor for `step`. Each has its own for erasing, since each can be restored alone.
    fn databases(&self, step: Step) -> impl Iterator<Item = Result<&EngineContext, Error>> {
        let count = if matches!(step, Step::Erase) { usize::MAX } else { 1 };
        self.tenancy.databases.nodes().take(count).map(|node| node.map(|node| &*node.context))
    }

    pub(crate) async fn forget(&self, tenant: &Tenant, subject: &str) -> Result<(), Error> {
        let keyring = &self.context().keyring;
        let id = keyring.key_id(tenant, subject)?;
        self.context().check_writable()?;
        let tenant = keyring.key_tenant(tenant).clone();
        let had_key = self.keys.forget(&Erasure { id, tenant, subject: subject.into() }).await?;
        tracing::info!(subject, had_key, "a subject is forgotten");
        let listed = Stopwatch::start();
        self.catch_up(Step::Erase).await?;
        // By then every other process has either read the entry, or stopped using the keys in its memory.
        platform::sleep(self.keys.lease.saturating_sub(listed.elapsed())).await;
        self.catch_up(Step::Tell).await
    }

    #[cfg(feature = "simulation")]
    pub(crate) async fn is_behind(&self) -> Result<bool, Error> {
        let cursor = Step::Tell.cursor(&*self.context().store).await?.0;
        Ok(self.keys.entries_after(cursor).await?.is_none_or(|entries| !entries.is_empty()))
    }

    /// Finishes what others have begun. Only one node of a cluster does, and it leaves them time to finish it
    /// themselves.
    async fn follow_list(&self) {
        let (placement, mut evictions) = (&self.context().placement, self.keys.evictions());
        loop {
            let changes = self.databases(Step::Erase).flatten().map(|context| Box::pin(context.placement.changed()));
            let moved = select_all(Vec::from_iter(changes));
            evictions.mark_unchanged();
            platform::sleep(self.keys.lease * 2).await;
            let finishing = async {
                self.mend_list().await?;
                self.catch_up(Step::Erase).await?;
                self.catch_up(Step::Tell).await
            };
            let is_in_charge = placement.assignment().owned.has(Partition::numbered(0));
            if is_in_charge && let Err(error) = finishing.await {
                tracing::warn!(%error, "an erasure may not be finished yet");
                platform::sleep(RETRY_AFTER).await;
            } else {
                select(moved, pin!(evictions.changed())).await;
            }
        }
    }

    /// If the key store has been restored from an older backup, forgets again those whom the data knows as forgotten.
    async fn mend_list(&self) -> Result<(), Error> {
        for context in Vec::from_iter(self.databases(Step::Erase).flatten()) {
            self.mend_list_from(context).await?;
        }
        Ok(())
    }

    async fn mend_list_from(&self, context: &EngineContext) -> Result<(), Error> {
        let store = &*context.store;
        if self.keys.entries_after(Step::Erase.cursor(store).await?.0).await?.is_some() {
            return Ok(());
        }
        let mut marks = TablePages::of(Table::Marks, KeyRange::prefix(FORGOTTEN));
        while let Some(page) = marks.next(store).await? {
            for (_, mark) in page {
                let erasure: Erasure = codec::decode(&mark)?;
                if self.keys.unless_destroyed(erasure.id).await?.is_some() {
                    self.keys.forget(&erasure).await?;
                }
            }
        }
        let mut commit = Commit::default();
        [Step::Erase, Step::Tell].into_iter().for_each(|step| commit.delete(Table::Marks, step.mark().into()));
        Ok(context.commit(commit).await.map(drop)?)
    }

    /// Takes `step` for each entry after the lowest of its cursors.
    async fn catch_up(&self, step: Step) -> Result<(), Error> {
        let _turn = self.turns[step as usize].lock().await;
        let databases: Vec<_> = self.databases(step).collect::<Result<_, _>>()?;
        loop {
            let mut cursors = Vec::with_capacity(databases.len());
            for context in &databases {
                let mut commit = Commit { incarnation: Some(context.incarnation()), ..Commit::default() };
                let (cursor, stored) = step.cursor(&*context.store).await?;
                commit.expect(Table::Marks, step.mark().into(), stored);
                cursors.push((cursor, context, commit));
            }
            let cursor = cursors.iter().map(|(cursor, ..)| *cursor).min().unwrap_or_default();
            let Some(entries) = self.keys.entries_after(cursor).await? else {
                self.mend_list().await?;
                return Err(Error::KeyStore("the key store has gone back in time; try again".into()));
            };
            let Some((last, _)) = entries.last() else { return Ok(()) };
            for (_, erasure) in &entries {
                match step {
                    Step::Erase => erase::everywhere(&self.tenancy, erasure).await?,
                    Step::Tell => self.tell(erasure).await?,
                }
            }
            cursors.retain(|(cursor, ..)| cursor < last);
            for (_, context, mut commit) in cursors {
                commit.put(Table::Marks, step.mark().into(), codec::encode(last)?);
                // After a conflict another node has moved the cursor, perhaps not as far.
                context.try_commit(commit).await?;
            }
        }
    }

    async fn tell(&self, Erasure { tenant, subject, .. }: &Erasure) -> Result<(), Error> {
        let tenant = self.context().keyring.tenant_of_keys(tenant).name().map(Into::into);
        let forgotten = Forgotten { tenant, subject: subject.clone() };
        for hook in &self.hooks {
            match platform::timeout(HOOK_TIMEOUT, catch_panic_async(async { hook(forgotten.clone()).await })).await {
                Some(Ok(told)) => told.map_err(|error| Error::of_handler(&*error))?,
                Some(Err(panic)) => return Err(Error::Panicked(panic.to_string())),
                None => return Err(Error::TimedOut),
            }
        }
        Ok(())
    }
}
