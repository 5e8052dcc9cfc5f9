//! The domain of most tests. Its saga follows a script, and its consumers can be made to fail.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bombay::{
    BoxError, Change, CommandId, Due, Effect, EffectError, Intents, Position, Receipt, Receives, Recorded, Refused,
    Rows, Sink, Target, Timestamp,
};
use serde::{Deserialize, Serialize};

macro_rules! stored {
    ($($item:item)*) => {$( #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item )*};
}

stored! {
    pub struct Open;
    pub struct Deposit(pub u64);
    pub struct DepositTwice(pub u64);
    pub struct Withdraw(pub u64);
    pub struct Close;
    pub struct Remark(pub String);
    pub struct RemarkTwice(pub String, pub String);
    pub struct Tag(pub HashMap<String, u32>);
    pub struct PanicInHandler;
    pub struct PanicInApply;
    pub struct Instruct(pub Option<String>, pub Script);
    pub struct Write(pub String);
    pub struct Mail(pub String);
    pub struct Alarm(pub String);

    pub enum Script {
        Ignore,
        Count,
        Arm(Timestamp, String),
        Disarm,
        Finish,
        PayAll(Vec<String>),
        Take(String, u64),
        TakeAndMail(String, String),
        Close(String),
        Echo,
        Mail(String),
        FailOn(String),
    }
}

pub struct Balance;

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccountEvent {
    Opened,
    Deposited {
        amount: u64,
    },
    Withdrawn {
        amount: u64,
    },
    Remarked(String),
    Instructed(Option<String>, Script),
    Cursed,
    #[event(ends)]
    Closed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum No {
    #[error("only {0} is there")]
    Short(u64),
    #[error("it is not empty")]
    NotEmpty,
    #[error("a trainee may not halve it")]
    TooBold,
    #[error("no such address")]
    Address,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub balance: u64,
}

#[bombay::aggregate(name = "account", id = String, event = AccountEvent, refusal = No, snapshot = 1)]
impl Account {
    #[command(creates)]
    fn open(_: Open) -> AccountEvent {
        AccountEvent::Opened
    }

    #[command]
    fn deposit(&self, Deposit(amount): Deposit) -> Option<AccountEvent> {
        (amount > 0).then_some(AccountEvent::Deposited { amount })
    }

    #[command]
    fn deposit_twice(&self, DepositTwice(amount): DepositTwice) -> [AccountEvent; 2] {
        [AccountEvent::Deposited { amount }, AccountEvent::Deposited { amount }]
    }

    #[command]
    fn withdraw(&self, Withdraw(amount): Withdraw) -> Result<AccountEvent, No> {
        if amount <= self.balance { Ok(AccountEvent::Withdrawn { amount }) } else { Err(No::Short(self.balance)) }
    }

    #[command]
    fn close(&self, _: Close) -> AccountEvent {
        AccountEvent::Closed
    }

    #[command]
    fn remark(&self, Remark(text): Remark) -> AccountEvent {
        AccountEvent::Remarked(text)
    }

    #[command]
    fn remark_twice(&self, RemarkTwice(first, second): RemarkTwice) -> [AccountEvent; 2] {
        [first, second].map(AccountEvent::Remarked)
    }

    #[command]
    fn tag(&self, Tag(tags): Tag) -> AccountEvent {
        AccountEvent::Remarked(format!("{} tags", tags.len()))
    }

    #[command]
    fn instruct(&self, Instruct(key, script): Instruct) -> AccountEvent {
        AccountEvent::Instructed(key, script)
    }

    #[command]
    fn panic_in_handler(&self, _: PanicInHandler) -> AccountEvent {
        panic!("in the handler")
    }

    #[command]
    fn panic_in_apply(&self, _: PanicInApply) -> [AccountEvent; 2] {
        [AccountEvent::Deposited { amount: 1_000 }, AccountEvent::Cursed]
    }

    #[query]
    fn balance(&self, _: Balance) -> u64 {
        self.balance
    }

    #[policy]
    fn policy(change: &Change<Self>) -> Result<(), No> {
        let is_bold = change.after.balance < change.before.balance / 2;
        match change.metadata.principal() {
            _ if change.ends && change.after.balance > 0 => Err(No::NotEmpty),
            Some("trainee") if is_bold => Err(No::TooBold),
            _ => Ok(()),
        }
    }

    #[apply]
    fn apply(&mut self, event: &AccountEvent) {
        match event {
            AccountEvent::Deposited { amount } => self.balance += amount,
            AccountEvent::Withdrawn { amount } => self.balance -= amount,
            AccountEvent::Cursed => panic!("in apply"),
            _ => {}
        }
    }
}

/// Where sagas write down what they saw.
#[derive(Debug, Default)]
pub struct Journal;

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum JournalEvent {
    Written(String),
}

#[bombay::aggregate(name = "journal", id = String, event = JournalEvent, always_exists)]
impl Journal {
    #[command]
    fn write(&self, Write(text): Write) -> JournalEvent {
        JournalEvent::Written(text)
    }
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum ClerkEvent {
    Told(Script),
    Saw(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Clerk {
    pub events: u32,
}

fn instructed_key(recorded: &Recorded<Account>) -> Option<String> {
    if let AccountEvent::Instructed(key, _) = &recorded.event { key.clone() } else { None }
}

#[bombay::saga(
    name = "clerk",
    key = String,
    event = ClerkEvent,
    error = Broken,
    snapshot = 1,
    sends(Account: [Deposit, Withdraw, Close, Instruct], Journal: [Write], Outside: [Mail]),
)]
impl Clerk {
    #[on(Account, correlate = instructed_key)]
    fn instructed(&self, recorded: &Recorded<Account>) -> Result<Option<ClerkEvent>, Broken> {
        let AccountEvent::Instructed(_, script) = &recorded.event else { panic!("this event is not routed here") };
        if let Script::FailOn(text) = script {
            Breakage::check(text)?;
        }
        Ok((*script != Script::Ignore).then(|| ClerkEvent::Told(script.clone())))
    }

    #[on(Journal)]
    fn written(&self, recorded: &Recorded<Journal>) -> Option<ClerkEvent> {
        (recorded.event == JournalEvent::Written("count!".into())).then_some(ClerkEvent::Told(Script::Count))
    }

    #[deadline]
    fn rang(&self, due: &Due<Alarm>) -> ClerkEvent {
        ClerkEvent::Saw(format!("{} {}s late", due.0, due.fired_at.since(due.at).as_secs()))
    }

    #[refused]
    fn refused(&self, refused: &Refused<Account, Withdraw>) -> ClerkEvent {
        ClerkEvent::Saw(format!("{} kept {}: {}", refused.id, refused.command.0, refused.reason))
    }

    #[apply]
    fn apply(&mut self, _: &ClerkEvent) {
        self.events += 1;
    }

    #[intent]
    fn intent(&self, key: &String, event: &ClerkEvent, next: &mut Intents<Self>) {
        match event {
            ClerkEvent::Saw(text) | ClerkEvent::Told(Script::FailOn(text)) => next.send(key, Write(text.clone())),
            ClerkEvent::Told(Script::Count) => next.send(key, Write(format!("event {}", self.events))),
            ClerkEvent::Told(Script::Arm(at, text)) => next.set_deadline(*at, Alarm(text.clone())),
            ClerkEvent::Told(Script::Disarm) => next.cancel_deadline::<Alarm>(),
            ClerkEvent::Told(Script::Finish) => next.finish(),
            ClerkEvent::Told(Script::PayAll(accounts)) => {
                accounts.iter().for_each(|account| next.send(account, Deposit(1)))
            }
            ClerkEvent::Told(Script::Take(account, amount)) => next.send(account, Withdraw(*amount)),
            ClerkEvent::Told(Script::TakeAndMail(account, text)) => {
                next.send(account, Withdraw(1));
                next.send(key, Mail(text.clone()));
            }
            ClerkEvent::Told(Script::Close(account)) => next.send(account, Close),
            ClerkEvent::Told(Script::Echo) => next.send(&id(DESK), Instruct(Some(key.clone()), Script::Echo)),
            ClerkEvent::Told(Script::Mail(text)) => next.send(key, Mail(text.clone())),
            ClerkEvent::Told(Script::Ignore) => {}
        }
    }
}

pub struct Farewell;

#[bombay::saga(name = "farewell", sends(Journal: [Write]))]
impl Farewell {
    #[on(Account)]
    fn closed(recorded: &Recorded<Account>, next: &mut Intents<Self>) {
        if recorded.event == AccountEvent::Closed {
            next.send(&id("farewells"), Write(recorded.id.clone()));
        }
    }
}

/// Each event is counted, so one that is folded twice or never shows.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub events: u64,
    pub remarks: Vec<String>,
}

#[bombay::projection(name = "statement", key = String)]
impl Statement {
    #[on(Account)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), BoxError> {
        let row = rows.entry(&recorded.id)?;
        row.events += 1;
        match &recorded.event {
            AccountEvent::Remarked(text) => {
                assert_ne!(text, "panic!");
                row.remarks.push(text.clone());
                Breakage::check(text)?;
            }
            AccountEvent::Closed => rows.remove(&recorded.id),
            _ => {}
        }
        Ok(())
    }
}

/// The world: it is sent letters, and told of events.
#[derive(Clone, Default)]
pub struct Outside {
    pub letters: Arc<Mutex<Vec<(String, CommandId)>>>,
    pub positions: Arc<Mutex<Vec<Position>>>,
    /// While true, nothing that it is given returns.
    pub is_paused: tokio::sync::watch::Sender<bool>,
}

impl Target for Outside {
    const NAME: &'static str = "post";
    type Id = String;
    type Refusal = No;
}

impl Effect<Mail> for Outside {
    const COMMAND: &'static str = "Mail";

    async fn perform(&self, to: String, Mail(text): Mail, id: &CommandId) -> Result<(), EffectError<No>> {
        self.letters.lock().unwrap().push((text.clone(), id.clone()));
        self.is_paused.subscribe().wait_for(|is_paused| !is_paused).await?;
        Breakage::check(&text)?;
        match to.as_str() {
            "nowhere" => Err(EffectError::Refused(No::Address)),
            "silence" => std::future::pending().await,
            _ => Ok(()),
        }
    }
}

impl Sink for Outside {
    const NAME: &'static str = "search";
}

impl Receives<Account> for Outside {
    async fn receive(&self, recorded: &Recorded<Account>) -> Result<(), BoxError> {
        self.positions.lock().unwrap().push(recorded.position);
        self.is_paused.subscribe().wait_for(|is_paused| !is_paused).await?;
        Ok(())
    }
}

#[bombay::command_bus(
    routes(
        Account: [Open, Deposit, DepositTwice, Withdraw, Close, Remark, RemarkTwice, Tag, Instruct, PanicInHandler, PanicInApply],
        Journal: [Write],
    ),
    queries(Account: [Balance]),
    effects(Outside: [Mail]),
    sinks(Outside: [Account]),
    sagas(Clerk, Farewell),
    projections(Statement),
)]
pub struct Bank;

/// The account whose events carry the clerk's instructions.
pub const DESK: &str = "desk";

pub fn id(text: &str) -> String {
    text.into()
}

impl Bank {
    pub async fn opened(&self, account: &str) -> String {
        self.ask(&id(account), Open).id("open").await.unwrap();
        id(account)
    }

    pub async fn balance(&self, account: &str) -> u64 {
        self.query(&id(account), Balance).await.unwrap()
    }

    pub async fn instruct(&self, key: &str, script: Script) -> Receipt {
        self.ask(&self.opened(DESK).await, Instruct(Some(id(key)), script)).await.unwrap()
    }

    /// What has been written under `key`, once all has settled.
    pub async fn journal(&self, key: &str) -> Vec<String> {
        self.settle().await.unwrap();
        let events = self.history::<Journal>(&id(key)).await.unwrap();
        events.into_iter().map(|Recorded { event: JournalEvent::Written(text), .. }| text).collect()
    }

    pub async fn statement(&self, account: &str) -> Statement {
        self.view::<Statement>().caught_up().get(&id(account)).await.unwrap().unwrap_or_default()
    }

    pub async fn letters(&self) -> Vec<bombay::DeadLetter> {
        self.settle().await.unwrap();
        self.dead_letters().list(None, 100).await.unwrap()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is broken")]
pub struct Broken;

static BROKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Text on which every consumer fails, until it is mended.
pub struct Breakage(pub String);

impl Breakage {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let text = format!("breakage {}", NEXT.fetch_add(1, Relaxed));
        BROKEN.lock().unwrap().insert(text.clone());
        Self(text)
    }

    pub fn text(&self) -> String {
        self.0.clone()
    }

    pub fn mend(&self) {
        BROKEN.lock().unwrap().remove(&self.0);
    }

    pub fn check(text: &str) -> Result<(), Broken> {
        if BROKEN.lock().unwrap().contains(text) { Err(Broken) } else { Ok(()) }
    }
}
