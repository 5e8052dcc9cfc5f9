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
