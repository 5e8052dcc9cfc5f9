//! Deletes what a forgotten subject's key does not cover: its index entries, its unique values and its files.
//!
//! Each step can be taken again, and by several nodes at once.

use crate::Error;
use crate::domain::codec;
use crate::domain::index::definition::key_in_entry;
use crate::domain::key_range::KeyRange;
use crate::domain::personal::stored::{KeyId, key_ids, owner_entry};
use crate::domain::tenant::Tenant;
use crate::engine::command::unique::release_owned;
use crate::engine::consumer::projection::keys::RowKeys;
use crate::engine::context::EngineContext;
use crate::engine::context::keyring::forgotten_mark;
use crate::engine::context::residence::{self, TenantCell};
use crate::engine::journal::blob::{self, BlobRecord, Tenure};
use crate::engine::journal::timed::Loaded;
use crate::engine::tenant::databases::IfNew;
use crate::engine::tenant::holdings::{Part, groups};
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::keys::Erasure;
use crate::store::pages::TablePages;
use crate::store::port::{Commit, Port, Table};

/// The most entries that one commit deletes.
const PAGE: usize = 256;

pub(super) async fn everywhere(tenancy: &Tenancy, erasure: &Erasure) -> Result<(), Error> {
    // A mirror that all tenants share has its rows in each database, as the default tenant's.
    for database in 0..tenancy.databases.count() {
        let (context, mut commit) = (&tenancy.databases.node(database)?.context, Commit::default());
        // From this commit on, a node that still has the key cannot add an entry.
        commit.put(Table::Marks, forgotten_mark(erasure.id), codec::encode(erasure)?);
        context.commit(commit).await?;
        delete_entries(context, &Tenant::DEFAULT, erasure.id).await?;
    }
    let own = tenancy.keyring().tenant_of_keys(&erasure.tenant);
    in_tenant(tenancy, own, erasure.id, Some(&erasure.subject)).await?;
    if erasure.tenant.is_default() {
        // Any tenant may have copied a value from a service that has none.
        let mut tenants = TablePages::of(Table::Tenants, TenantCell::Residence.range());
        while let Some(residences) = tenants.next(&*tenancy.first.context.store).await? {
            for (key, _) in residences {
                in_tenant(tenancy, &TenantCell::tenant_in(&key)?, erasure.id, None).await?;
            }
        }
    }
    Ok(())
}

/// Deletes the entries of the subject `id` where `tenant` lives, and the files that concern `subject`.
async fn in_tenant(tenancy: &Tenancy, tenant: &Tenant, id: KeyId, subject: Option<&str>) -> Result<(), Error> {
    loop {
        let site = match tenancy.databases.locate(tenant, IfNew::Leave).await {
            // The tenant has been deleted.
            Err(Error::Denied(_)) => return Ok(()),
            site => site?,
        };
        if !tenant.is_default() {
            delete_entries(&site.context, tenant, id).await?;
        }
        if let Some(subject) = subject {
            delete_files(&site.context, tenant, subject).await?;
        }
        if tenancy.databases.confirm(&site).await? {
            return Ok(());
        }
    }
}

async fn delete_entries(context: &EngineContext, tenant: &Tenant, id: KeyId) -> Result<(), Error> {
    let store = &*context.store;
    for part in groups(store).await?.into_iter().filter(|part| part.table() != Table::Rows) {
        let prefix = part.prefix(tenant);
        let owned = [&prefix[..], &owner_entry(id, &[])].concat();
        loop {
            let mut commit = Commit { incarnation: Some(context.incarnation()), ..Commit::default() };
            for (owner_key, _) in store.entries(part.table(), KeyRange::prefix(&owned), PAGE).await? {
                let entry = &owner_key[owned.len()..];
                if let Part::Rows(_, name, version) = &part {
                    if !is_shared(store, (RowKeys::new(name, *version), tenant), entry, id, &mut commit).await? {
                        commit.delete(Table::Indexes, [&prefix[..], entry].concat());
                    }
                    commit.delete(Table::Indexes, owner_key);
                } else {
                    release_owned(store, &prefix, (id, entry), &mut commit).await?;
                }
            }
            if commit.is_empty() {
                break;
            }
            residence::fence(tenant, &mut commit);
            context.try_commit(commit).await?;
        }
    }
    Ok(())
}

/// Whether another person in the same row gives it this index `entry` too, as one with the same surname does. `commit`
/// conflicts if the answer has changed.
async fn is_shared(
    store: &dyn Port,
    (keys, tenant): (RowKeys<'_>, &Tenant),
    entry: &[u8],
    id: KeyId,
    commit: &mut Commit,
) -> Result<bool, Error> {
    let row_key = keys.stored(tenant, key_in_entry(entry).unwrap_or_default());
    let row = store.get(Table::Rows, &row_key).await?;
    let others = key_ids(row.as_deref());
    commit.expect(Table::Rows, row_key, row);
    for other in others.into_iter().filter(|other| *other != id) {
        let sibling = keys.stored(tenant, &owner_entry(other, entry));
        if let Some(value) = store.get(Table::Indexes, &sibling).await? {
            commit.expect(Table::Indexes, sibling, Some(value));
            return Ok(true);
        }
    }
    Ok(false)
}

async fn delete_files(context: &EngineContext, tenant: &Tenant, subject: &str) -> Result<(), Error> {
    let range = blob::concerning(tenant, subject);
    let mut pages = TablePages::of(Table::Blobs, range.clone());
    while let Some(entries) = pages.next(&*context.store).await? {
        for (key, _) in entries {
            delete_file(context, &blob::key(tenant, String::from_utf8_lossy(&key[range.from.len()..]).parse()?))
                .await?;
        }
    }
    Ok(())
}

/// Deletes the bytes at once. The record waits for its deadline, which also catches an upload that is still under way.
async fn delete_file(context: &EngineContext, key: &[u8]) -> Result<(), Error> {
    let blobs = context.blob_store()?;
    loop {
        let loaded = Loaded::<BlobRecord>::read(context, key).await?;
        let Some(record) = loaded.record.clone() else { return Ok(()) };
        if record.tenure == Tenure::Deleting {
            return blobs.objects.delete(record.object).await;
        }
        let deleting = BlobRecord { tenure: Tenure::Deleting, ..record }.timed(context.now(), blobs.delete_after);
        context.try_commit(loaded.replaced_by(Some(&deleting))?).await?;
    }
}
