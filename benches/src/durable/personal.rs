//! A command with a name and an e-mail address, as personal values and as plain text, on the embedded store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use bombay::personal::{KeyStore, MasterKey};
use bombay::{Options, Personal};
use serde::{Deserialize, Serialize};

use super::{ACCOUNTS, HISTORY, after_history, command_id};
use crate::cases::Figures;
use crate::load::{self, Service, saturate};

const NAME: &str = "Annabel Lee";
const EMAIL: &str = "annabel.lee@example.org";

#[derive(Debug, Serialize, Deserialize)]
struct Contact<Text> {
    name: Text,
    email: Text,
}

#[derive(Serialize, Deserialize)]
struct SetPlain(Contact<String>);

#[derive(Serialize, Deserialize)]
struct SetPersonal(Contact<Personal<String>>);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum CustomerEvent {
    Plain(Contact<String>),
    Personal(Contact<Personal<String>>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Customer(u64);

#[bombay::aggregate(name = "customer", id = u64, event = CustomerEvent, always_exists, snapshot = 1)]
impl Customer {
    #[command]
    fn set_plain(&self, SetPlain(contact): SetPlain) -> CustomerEvent {
        CustomerEvent::Plain(contact)
    }

    #[command]
    fn set_personal(&self, SetPersonal(contact): SetPersonal) -> CustomerEvent {
        CustomerEvent::Personal(contact)
    }

    #[apply]
    fn apply(&mut self, _: &CustomerEvent) {
        self.0 += 1;
    }
}

#[bombay::command_bus(routes(Customer: [SetPlain, SetPersonal]))]
struct Register;

struct Clerks {
    register: Register,
    is_personal: bool,
    /// If this is set, each command goes to a new customer.
    next: Option<AtomicU64>,
}

impl Service for Clerks {
    async fn call(&self, caller: u64) -> Result<()> {
        let customer = self.next.as_ref().map_or(caller, |next| next.fetch_add(1, Relaxed));
        if self.is_personal {
            let command = SetPersonal(Contact { name: NAME.into(), email: EMAIL.into() });
            return Ok(self.register.ask(&customer, command).id(command_id()).await.map(drop)?);
        }
        let command = SetPlain(Contact { name: NAME.into(), email: EMAIL.into() });
        Ok(self.register.ask(&customer, command).id(command_id()).await.map(drop)?)
    }
}

pub fn fjall(is_personal: bool) -> Result<Figures> {
    load::two_workers(async move {
        let (data, keys) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let keys = is_personal.then_some(KeyStore::directory(keys.path(), "07".repeat(32).parse::<MasterKey>()?));
        let register = Register::open(keys.into_iter().fold(Options::new(data.path()), Options::keys)).await?;
        let clerks = |next| Arc::new(Clerks { register: register.clone(), is_personal, next });
        let each = after_history(&clerks(None)).await?;
        let first = saturate(&clerks(Some(ACCOUNTS.into())), ACCOUNTS, HISTORY).await?;
        register.shutdown().await?;
        Ok(vec![("personal", each), ("personal_first", first)])
    })
}
