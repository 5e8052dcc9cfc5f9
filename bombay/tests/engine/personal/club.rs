//! A club whose members' names go through one of everything, and whose former members can be purged.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::blobs::Blob;
use bombay::workflow::{Failed, Flow};
use bombay::{
    BoxError, Due, EffectError, Error, Intents, Never, Options, Personal, Receives, Recorded, RowError, Rows, Sink,
    Timestamp,
};
use serde::{Deserialize, Serialize};

pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);

pub type Text = Personal<String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub name: Text,
    pub email: Text,
    /// It is not personal, so a search that cannot find it would not find the name either.
    pub town: String,
}

pub fn join(name: &str, email: &str) -> Join {
    Join { name: name.into(), email: email.into(), town: "Plainville".into() }
}

#[derive(Serialize, Deserialize)]
pub struct Rename {
    pub name: Text,
}

/// Names another person in the member's row.
#[derive(Serialize, Deserialize)]
pub struct Sponsor {
    pub by: Text,
}

/// It is always refused, with the member's name.
#[derive(Serialize, Deserialize)]
pub struct Complain {
    pub about: Text,
}

#[derive(Serialize, Deserialize)]
pub struct Pay {
    pub euros: u32,
}

#[derive(Serialize, Deserialize)]
pub struct SetPhoto(pub Blob);

#[derive(Serialize, Deserialize)]
pub struct PhotoLanded(Blob);

#[derive(Serialize, Deserialize)]
pub struct Leave {
    pub is_disputed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Name;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum MemberEvent {
    Joined(Join),
    Renamed {
        name: Text,
    },
    Sponsored {
        by: Text,
    },
    Paid(u32),
    Photo(Blob),
    #[event(ends)]
    Left {
        is_disputed: bool,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum No {
    #[error("the address is taken")]
    Taken,
    #[error("nobody listens")]
    Ignored { member: Text, shouted: Text },
    #[error("it is disputed")]
    Disputed,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub name: Text,
    email: Text,
    photo: Option<Blob>,
    is_disputed: bool,
}

#[bombay::aggregate(name = "member", id = String, event = MemberEvent, refusal = No, snapshot = 1)]
impl Member {
    #[command(creates)]
    fn join(join: Join) -> MemberEvent {
        MemberEvent::Joined(Join { email: join.email.map(|email| email.to_lowercase()), ..join })
    }

    #[command]
    fn rename(&self, Rename { name }: Rename) -> Option<MemberEvent> {
        (name.get() != self.name.get()).then_some(MemberEvent::Renamed { name })
    }

    #[command]
    fn sponsor(&self, Sponsor { by }: Sponsor) -> MemberEvent {
        MemberEvent::Sponsored { by }
    }

    #[command]
    fn complain(&self, Complain { about }: Complain) -> Result<MemberEvent, No> {
        Err(No::Ignored { member: self.name.clone(), shouted: about.map(|text| text.to_uppercase()) })
    }

    #[command]
    fn pay(&self, Pay { euros }: Pay) -> MemberEvent {
        MemberEvent::Paid(euros)
    }

    #[command]
    fn set_photo(&self, SetPhoto(photo): SetPhoto) -> MemberEvent {
        MemberEvent::Photo(photo)
    }

    #[command]
    fn photo_landed(&self, PhotoLanded(photo): PhotoLanded) -> MemberEvent {
        MemberEvent::Photo(photo)
    }

    #[command]
    fn leave(&self, Leave { is_disputed }: Leave) -> MemberEvent {
        MemberEvent::Left { is_disputed }
    }

    #[query]
    fn name(&self, _: Name) -> Text {
        self.name.clone()
    }

    #[unique(refusal = No::Taken)]
    fn email(&self) -> &Personal<String> {
        &self.email
    }

    #[blobs(max_bytes = 1 << 10, outcome = PhotoLanded)]
    fn photo(&self) -> Option<&Blob> {
        self.photo.as_ref()
    }

    #[purge(after = 30 * DAY)]
    fn may_be_purged(&self) -> Result<(), No> {
        if self.is_disputed { Err(No::Disputed) } else { Ok(()) }
    }

    #[apply]
    fn apply(&mut self, event: &MemberEvent) {
        match event {
            MemberEvent::Joined(Join { name, email, .. }) => (self.name, self.email) = (name.clone(), email.clone()),
            MemberEvent::Renamed { name } => self.name = name.clone(),
            MemberEvent::Photo(photo) => self.photo = Some(photo.clone()),
            MemberEvent::Left { is_disputed } => self.is_disputed = *is_disputed,
            MemberEvent::Sponsored { .. } | MemberEvent::Paid(_) => {}
        }
    }
}

#[bombay::offer(name = "cards", to = ["gym"])]
#[derive(bombay::Indexed, Debug, Default, Serialize, Deserialize)]
#[index(by_words = words(name, sponsor, town), by_email = email, by_town = town)]
pub struct Card {
    pub name: Personal<String>,
    pub email: Personal<String>,
    pub sponsor: Option<Personal<String>>,
    pub town: String,
}

#[bombay::projection(name = "card", key = String, purge_with = Member)]
impl Card {
    #[on(Member)]
    fn member(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Member>) -> Result<(), RowError> {
        match event {
            MemberEvent::Joined(Join { name, email, town }) => {
                rows.insert(id, Self { name: name.clone(), email: email.clone(), sponsor: None, town: town.clone() });
            }
            MemberEvent::Renamed { name } => rows.entry(id)?.name = name.clone(),
            MemberEvent::Sponsored { by } => rows.entry(id)?.sponsor = Some(by.clone()),
            _ => {}
        }
        Ok(())
    }
}

/// Several rows for each member, on all nodes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Payment(pub u32);

#[bombay::projection(name = "payment", key = (String, u64), partition = String, purge_with = Member)]
impl Payment {
    #[on(Member)]
    fn member(rows: &mut Rows<Self>, Recorded { id, event, version, .. }: &Recorded<Member>) {
        if let MemberEvent::Paid(euros) = event {
            rows.insert(&(id.clone(), version.get()), Self(*euros));
        }
    }
}

/// A total, which keeps the share of a member who is purged.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Takings(pub u32);

#[bombay::projection(name = "takings", key = u8)]
impl Takings {
    #[on(Member)]
    pub fn member(rows: &mut Rows<Self>, recorded: &Recorded<Member>) -> Result<(), RowError> {
        if let MemberEvent::Paid(euros) = recorded.event {
            rows.entry(&0)?.0 += euros;
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Greet(pub Text);

#[derive(Serialize, Deserialize)]
pub struct Translate(pub Text);

/// What the effects and the sink have read, by member.
#[derive(Clone, Default)]
pub struct Post {
    pub read: Arc<Mutex<BTreeMap<String, Vec<Option<String>>>>>,
    pub is_sink_broken: Arc<AtomicBool>,
}

impl Post {
    fn note(&self, member: &str, name: &Text) {
        self.read.lock().unwrap().entry(member.into()).or_default().push(name.get());
    }
}

#[bombay::effects(name = "post", id = String)]
impl Post {
    #[effect]
    async fn greet(&self, member: String, Greet(name): Greet) -> Result<(), EffectError<Never>> {
        self.note(&member, &name);
        Ok(())
    }

    #[effect]
    async fn translate(&self, _: String, Translate(name): Translate) -> Result<Text, EffectError<Never>> {
        Ok(name.map(|name| format!("Sir {name}")))
    }
}

impl Sink for Post {
    const NAME: &'static str = "post";
}

impl Receives<Member> for Post {
    async fn receive(&self, Recorded { id, event, .. }: &Recorded<Member>) -> Result<(), BoxError> {
        match event {
            MemberEvent::Renamed { .. } if self.is_sink_broken.load(Relaxed) => return Err(format!("{event:?}").into()),
            MemberEvent::Renamed { name } => self.note(id, name),
            _ => {}
        }
        Ok(())
    }
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum GreeterEvent {
    Noticed(Text, Timestamp),
    Greeted(Text),
}

#[derive(Serialize, Deserialize)]
pub struct GreetingTime(Text);

/// Greets a member an hour after each new name, and finishes.
#[derive(Debug, Default)]
pub struct Greeter;

#[bombay::saga(name = "greeter", key = String, event = GreeterEvent, sends(Post: [Greet], Member: [Pay]), purge_after = 10 * DAY)]
impl Greeter {
    #[on(Member)]
    fn member(&self, recorded: &Recorded<Member>) -> Option<GreeterEvent> {
        let (MemberEvent::Joined(Join { name, .. }) | MemberEvent::Renamed { name }) = &recorded.event else {
            return None;
        };
        Some(GreeterEvent::Noticed(name.clone(), recorded.time()))
    }

    #[deadline]
    fn time(&self, due: &Due<GreetingTime>) -> GreeterEvent {
        GreeterEvent::Greeted(due.deadline.0.clone())
    }

    #[refused]
    fn unpaid(&self, _: &bombay::Refused<Member, Pay>) -> Option<GreeterEvent> {
        None
    }

    #[intent]
    fn next(&self, member: &String, event: &GreeterEvent, next: &mut Intents<Self>) {
        match event {
            GreeterEvent::Noticed(name, time) => {
                next.send(member, Pay { euros: 0 });
                next.set_deadline(*time + HOUR, GreetingTime(name.clone()));
            }
            GreeterEvent::Greeted(name) => {
                next.send(member, Greet(name.clone()));
                next.finish();
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Confirm(pub Text);

/// Gives a member a title, and greets them by it if they confirm their name.
#[bombay::workflow(name = "knighting", sends(Post: [Translate, Greet]), signals(Confirm), purge_after = 10 * DAY)]
pub async fn knighting(flow: Flow<Knighting>, member: String, name: Text) -> Result<Text, Failed> {
    let title = flow.ask(&member, Translate(name.clone())).await?;
    if flow.signal::<Confirm>().await?.0 == name {
        flow.ask(&member, Greet(title.clone())).await?;
    }
    flow.sleep(HOUR).await?;
    Ok(title)
}

#[bombay::command_bus(
    routes(Member: [Join, Rename, Sponsor, Complain, Pay, SetPhoto, PhotoLanded, Leave]),
    queries(Member: [Name]),
    effects(Post: [Greet, Translate]),
    sinks(Post: [Member]),
    sagas(Greeter),
    workflows(Knighting),
    projections(Card, Payment, Takings),
    offers(Card),
)]
pub struct Club;

pub async fn open(options: Options, post: &Post) -> Result<Club, Error> {
    Club::open(options, post.clone(), post.clone()).await
}

#[bombay::mirror(name = "guest", key = String, from = "club", offer = "cards")]
#[derive(bombay::Indexed, Debug, Serialize, Deserialize)]
#[index(by_words = words(name))]
pub struct Guest {
    pub name: Personal<String>,
}

#[bombay::command_bus(mirrors(Guest))]
pub struct Gym;

/// The members whose cards have these words.
pub async fn search(club: &bombay::Bus<Club>, words: &str) -> Vec<String> {
    let page = club.view::<Card>().caught_up().by(Card::BY_WORDS.search(words)).page(None, 100).await.unwrap();
    page.rows.into_iter().map(|(member, _)| member).collect()
}
