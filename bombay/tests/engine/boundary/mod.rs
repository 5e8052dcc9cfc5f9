//! What stands between a caller and a handler: the sender, gates, unique values and transactions.

#[cfg(feature = "cluster")]
mod cluster;
mod senders;
#[cfg(feature = "service")]
mod service;
mod transactions;
mod unique;
pub mod vault;

use self::vault::{Open, Vault};
use crate::site::Site;

impl Site {
    async fn vault(&self) -> Vault {
        Vault::open(self.options()).await.unwrap()
    }

    /// A vault whose wallets `a`, `b` and `c` have 100 each.
    async fn funded_vault(&self) -> Vault {
        let vault = self.vault().await;
        for wallet in ["a", "b", "c"] {
            vault.ask(&wallet.to_owned(), Open(100)).await.unwrap();
        }
        vault
    }
}

#[tokio::test]
async fn unique_values_and_transactions_are_refused_by_name_on_a_store_in_format_1() {
    let site = Site::in_format_1();
    let why = Vault::open(site.options()).await.unwrap_err().to_string();
    assert!(why.contains("unique") && why.contains("needs format 2"), "{why}");
    let old = vault::without_rule::OldVault::open(site.options()).await.unwrap();
    let why = old.transaction().ask(&vault::id("a"), Open(1)).await.unwrap_err().to_string();
    assert!(why.contains("a transaction needs format 2"), "{why}");
}
