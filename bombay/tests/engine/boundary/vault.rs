//! Wallets that pay each other, and that share unique handles with clubs. `without_rule` is a release before the handles
//! were unique.

use bombay::workflow::{Failed, Flow};
use bombay::{Change, Reason, Recorded, Rows, Sender, Timestamp, Transaction};
use serde::{Deserialize, Serialize};

macro_rules! stored {
    ($($item:item)*) => {$( #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item )*};
}

stored! {
    pub struct Open(pub u64);
    pub struct Credit(pub u64);
    pub struct Debit(pub u64);
    pub struct Freeze(pub bool);
    pub struct Name(pub Option<String>);
    pub struct Sign;
    pub struct Require(pub u64);
    pub struct Curse;
    pub struct Close;
    pub struct Found(pub Vec<String>);
    pub struct Balance;
    pub struct Payment { pub from: String, pub to: String, pub amount: u64 }
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum WalletEvent {
    Opened(u64),
    Credited(u64),
    Debited(u64),
    Frozen(bool),
    Named(Option<String>),
    Signed {
        by: Option<String>,
        branch: Option<String>,
        at: Timestamp,
        is_imported: bool,
    },
    Cursed,
    #[event(ends)]
    Closed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum No {
    #[error("only {cents_left} is there")]
    Short { cents_left: u64 },
    #[error("it is frozen")]
    Frozen,
    #[error("only a teller may do that")]
    TellersOnly,
    #[error("a trainee may not do that")]
    TooBold,
    #[error("{0} is taken")]
    Taken(String),
}

macro_rules! wallet {
    ($(#[$rule:meta])?) => {
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        pub struct Wallet {
            pub balance: u64,
            is_frozen: bool,
            handle: Option<String>,
        }

        #[bombay::aggregate(name = "wallet", id = String, event = WalletEvent, refusal = No, snapshot = 1)]
        impl Wallet {
            #[command(creates)]
            fn open(Open(amount): Open) -> WalletEvent {
                WalletEvent::Opened(amount)
            }

            #[command]
            fn credit(&self, Credit(amount): Credit) -> WalletEvent {
                WalletEvent::Credited(amount)
            }

            #[command]
            fn debit(&self, Debit(amount): Debit) -> Result<WalletEvent, No> {
                self.require(Require(amount)).map(|_| WalletEvent::Debited(amount))
            }

            #[command]
            fn require(&self, Require(amount): Require) -> Result<Option<WalletEvent>, No> {
                if self.balance < amount { Err(No::Short { cents_left: self.balance }) } else { Ok(None) }
            }

            #[command]
            fn freeze(&self, Freeze(is_frozen): Freeze) -> WalletEvent {
                WalletEvent::Frozen(is_frozen)
            }

            #[command]
            fn name(&self, Name(handle): Name) -> WalletEvent {
                WalletEvent::Named(handle)
            }

            #[command]
            fn sign(&self, _: Sign, sender: &Sender) -> WalletEvent {
                let [by, branch] = [sender.principal(), sender.fact("branch")].map(|text| text.map(String::from));
                WalletEvent::Signed { by, branch, at: sender.time(), is_imported: sender.is_imported() }
            }

            #[command]
            fn curse(&self, _: Curse) -> WalletEvent {
                WalletEvent::Cursed
            }

            #[command]
            fn close(&self, _: Close) -> WalletEvent {
                WalletEvent::Closed
            }

            #[gate(Debit, Close)]
            fn is_liquid(&self) -> Result<(), No> {
                if self.is_frozen { Err(No::Frozen) } else { Ok(()) }
            }

            #[gate(Freeze, Close)]
            fn is_teller(sender: &Sender) -> Result<(), No> {
                if sender.fact("role") == Some("teller") { Ok(()) } else { Err(No::TellersOnly) }
            }

            #[policy]
            fn is_modest(change: &Change<Self>, sender: &Sender) -> Result<(), No> {
                let is_bold = sender.fact("role") == Some("trainee") && change.after.balance > 2 * change.before.balance;
                if is_bold { Err(No::TooBold) } else { Ok(()) }
            }

            $(#[$rule])?
            #[allow(dead_code)]
            fn handle(&self) -> Option<&str> {
                assert_ne!(self.handle.as_deref(), Some("cursed"));
                self.handle.as_deref()
            }

            #[query]
            fn balance(&self, _: Balance) -> u64 {
                self.balance
            }

            #[apply]
            fn apply(&mut self, event: &WalletEvent) {
                match event {
                    WalletEvent::Opened(amount) | WalletEvent::Credited(amount) => self.balance += amount,
                    WalletEvent::Debited(amount) => self.balance -= amount,
                    WalletEvent::Frozen(is_frozen) => self.is_frozen = *is_frozen,
                    WalletEvent::Named(handle) => self.handle.clone_from(handle),
                    WalletEvent::Cursed => panic!("cursed"),
                    WalletEvent::Signed { .. } | WalletEvent::Closed => {}
                }
            }
        }
    };
}

wallet!(#[unique(refusal = No::Taken)]);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum ClubEvent {
    Founded(Vec<String>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("a handle is taken")]
pub struct HandleTaken;

/// It is not `Clone`, and has no policy.
#[derive(Debug, Default)]
pub struct Club(Vec<String>);

#[bombay::aggregate(name = "club", id = u32, event = ClubEvent, refusal = HandleTaken, always_exists)]
impl Club {
    #[command]
    fn found(&self, Found(handles): Found) -> ClubEvent {
        ClubEvent::Founded(handles)
    }

    #[unique(refusal = HandleTaken, with = Wallet::HANDLE)]
    fn handle(&self) -> Option<&String> {
        self.0.first()
    }

    #[unique(refusal = HandleTaken, with = Wallet::HANDLE)]
    fn aliases(&self) -> &[String] {
        self.0.get(1..).unwrap_or_default()
    }

    #[apply]
    fn apply(&mut self, ClubEvent::Founded(handles): &ClubEvent) {
        self.0.clone_from(handles);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Funds(pub u64);

#[bombay::projection(name = "funds", key = String)]
impl Funds {
    #[on(Wallet)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Wallet>) -> Result<(), bombay::RowError> {
        match recorded.event {
            WalletEvent::Opened(amount) | WalletEvent::Credited(amount) => {
                rows.entry(&recorded.id).map(|funds| funds.0 += amount)
            }
            WalletEvent::Debited(amount) => rows.entry(&recorded.id).map(|funds| funds.0 -= amount),
            _ => Ok(()),
        }
    }
}

/// Gives what was left, if that was too little.
#[bombay::workflow(name = "pay", sends(Wallet: [Debit, Credit]))]
pub async fn pay(flow: Flow<Pay>, _: String, Payment { from, to, amount }: Payment) -> Result<Option<u64>, Failed> {
    match flow.transaction().ask(&to, Credit(amount)).ask(&from, Debit(amount)).await {
        Ok(()) => Ok(None),
        Err(error) => match error.refusal().and_then(|refusal| refusal.reason::<Wallet>()) {
            Some(Reason::Domain(No::Short { cents_left })) => Ok(Some(cents_left)),
            _ => Err(error.into()),
        },
    }
}

#[bombay::command_bus(
    routes(Wallet: [Open, Credit, Debit, Require, Freeze, Name, Sign, Curse, Close], Club: [Found]),
    queries(Wallet: [Balance]),
    projections(Funds),
    workflows(Pay),
)]
pub struct Vault;

pub fn id(text: &str) -> String {
    text.into()
}

pub fn name(handle: &str) -> Name {
    Name(Some(handle.into()))
}

impl Payment {
    pub fn new(from: &str, to: &str, amount: u64) -> Self {
        Self { from: from.into(), to: to.into(), amount }
    }

    pub fn add_to<'a>(&self, transaction: Transaction<'a, Vault>) -> Transaction<'a, Vault> {
        transaction.ask(&self.from, Debit(self.amount)).ask(&self.to, Credit(self.amount))
    }
}

impl Vault {
    pub fn transfer(&self, from: &str, to: &str, amount: u64) -> Transaction<'_, Self> {
        Payment::new(from, to, amount).add_to(self.transaction())
    }

    pub async fn balances<const N: usize>(&self, wallets: [&str; N]) -> [u64; N] {
        let mut balances = [0; N];
        for (balance, wallet) in balances.iter_mut().zip(wallets) {
            *balance = self.query(&id(wallet), Balance).await.unwrap();
        }
        balances
    }

    pub async fn holder_of(&self, handle: &str) -> Option<String> {
        self.holder(Wallet::HANDLE, &id(handle)).await.unwrap()
    }

    /// The sum of the view's rows, and how many there are.
    pub async fn total(&self) -> Result<(u64, usize), bombay::Error> {
        self.view::<Funds>().range(..).await.map(|rows| (rows.iter().map(|(_, funds)| funds.0).sum(), rows.len()))
    }
}

pub mod without_rule {
    use super::{Balance, Close, Credit, Curse, Debit, Freeze, Name, No, Open, Require, Sign, WalletEvent};
    use super::{Change, Deserialize, Sender, Serialize};

    wallet!();

    #[bombay::command_bus(routes(Wallet: [Open, Credit, Debit, Name]))]
    pub struct OldVault;
}
