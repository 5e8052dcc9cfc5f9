//! Takes generated values through a command, an event, a snapshot, a row, a filter and GraphQL in both directions.

use bombay::service::Service;
use bombay::{Recorded, Rows};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::Site;

const ROUNDS: u32 = 20;

type Fill = fn(&mut Cage, &mut fastrand::Rng);

macro_rules! cage {
    ($($name:ident: $ty:ty,)*) => {
        /// Has a field for each type, so that each can be filtered by. One of them is set.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Cage { $(#[serde(skip_serializing_if = "Option::is_none")] $name: Option<$ty>,)* }

        const TYPES: &[(&str, Fill)] = &[$((stringify!($name), |cage, rng| cage.$name = Some(Random::random(rng))),)*];
    };
}
super::zoo::every_type!(cage);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Kept {
    Kept(Box<Cage>),
}

struct Look;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Keeper(Cage);

#[bombay::aggregate(name = "keeper", id = String, event = Kept, snapshot = 1, always_exists)]
impl Keeper {
    #[command]
    fn keep(&self, cage: Cage) -> Kept {
        Kept::Kept(cage.into())
    }

    #[query]
    fn look(&self, _: Look) -> Cage {
        self.0.clone()
    }

    #[apply]
    fn apply(&mut self, Kept::Kept(cage): &Kept) {
        self.0 = (**cage).clone();
    }
}

#[bombay::projection(name = "cage", key = String)]
impl Cage {
    #[on(Keeper)]
    fn keep(rows: &mut Rows<Self>, Recorded { id, event: Kept::Kept(cage), .. }: &Recorded<Keeper>) {
        rows.insert(id, (**cage).clone());
    }
}

#[bombay::command_bus(routes(Keeper: [Cage]), queries(Keeper: [Look]), projections(Cage))]
struct Zoo;

/// The fields of each object type in a schema, each with the name of its own type.
struct Types(BTreeMap<String, Vec<(String, String)>>);

impl Types {
    fn parse(sdl: &str) -> Self {
        let declarations = sdl.split("\n\n").filter_map(|declaration| {
            let (kind, rest) = declaration.trim().split_once(' ')?;
            let fields = rest.lines().skip(1).filter_map(|line| line.trim().split_once(": "));
            let fields = fields.map(|(name, ty)| (name.to_owned(), ty.trim_matches(['[', ']', '!']).to_owned()));
            ["type", "input"].contains(&kind).then(|| (rest.split(' ').next().unwrap().to_owned(), fields.collect()))
        });
        Self(declarations.collect())
    }

    fn select_all(&self, ty: &str) -> String {
        let Some(fields) = self.0.get(ty) else { return String::new() };
        format!(
            "{{ {} }}",
            String::from_iter(fields.iter().map(|(name, ty)| format!("{name} {} ", self.select_all(ty))))
        )
    }

    /// What a client does to send back what it was shown: it leaves out the fields that are null.
    fn to_input(&self, ty: &str, shown: &Value) -> Value {
        match (self.0.get(ty), shown) {
            (Some(_), Value::Array(items)) => items.iter().map(|item| self.to_input(ty, item)).collect(),
            (Some(fields), Value::Object(_)) => {
                // A field with `deserialize_with` cannot be left out.
                let set = fields.iter().filter(|(name, _)| !shown[name].is_null() || ty == "PaidNote");
                set.map(|(name, ty)| (name, self.to_input(ty, &shown[name]))).collect()
            }
            _ => shown.clone(),
        }
    }
}

/// A skipped field that was shown as null would come back as its default too, so sending it back does not reveal that.
fn check_sparse(shown: &Value) {
    let fields = shown.as_object().into_iter().flatten();
    assert!(fields.into_iter().all(|(name, value)| name == "note" || !value.is_null()), "{shown}");
}

#[tokio::test]
async fn generated_values_come_back_as_they_went_in() {
    let (site, mut rng) = (Site::memory(), fastrand::Rng::with_seed(17));
    let service = Service::new("zoo", Trusting).mutation::<Cage>("keep", MEMBER).view::<Cage>("cages", MEMBER);
    let (types, zoo) =
        (Types::parse(&service.sdl().unwrap()), Zoo::open(site.options().snapshot_every(1)).await.unwrap());
    let client = Client(service.router(&zoo).unwrap(), "ann".into());
    let (mut kept, mut filtered) = (Vec::new(), 0);
    for (round, (name, fill)) in (0..ROUNDS).flat_map(|round| TYPES.iter().map(move |ty| (round, ty))) {
        let (id, mut cage) = (format!("{name} {round}"), Cage::default());
        fill(&mut cage, &mut rng);
        let position = zoo.ask(&id, cage.clone()).await.unwrap_or_else(|error| panic!("{id}: {error}")).position();
        zoo.settle().await.unwrap();
        assert_eq!(zoo.view::<Cage>().get(&id).await.unwrap().as_ref(), Some(&cage));
        let Kept::Kept(event) = zoo.history::<Keeper>(&id).await.unwrap().remove(0).event;
        assert_eq!(*event, cage);

        let is_it = |(field, _): &&(String, String)| field.to_lowercase() == name.replace('_', "");
        let (field, ty) = types.0["Cage"].iter().find(is_it).unwrap();
        let query =
            format!("{{ cages(keys: {id:?}, atLeast: {position}) {{ row {{ {field} {} }} }} }}", types.select_all(ty));
        let answer = client.ask(&query).await;
        let shown = &answer["data"]["cages"][0]["row"][field];
        assert!(answer["errors"].is_null() && !shown.is_null(), "{id}: {answer}");
        if *name == "sparse" {
            check_sparse(shown);
        }
        let variables = json!({ "it": { field: types.to_input(ty, shown) } });

        if types.0["CagesFilter"].iter().any(|(filterable, _)| filterable == field) {
            let query = format!(
                "query($it: CagesFilter) {{ cages(from: \"{name} \", to: \"{name} ~\", where: $it) {{ key }} }}"
            );
            let same = kept.iter().filter(|(_, other)| *other == cage).map(|(id, _)| id).chain([&id]);
            let same = Vec::from_iter(BTreeSet::from_iter(same).into_iter().map(|id| json!({ "key": id })));
            assert_eq!(
                client.ask_with(&query, variables.clone()).await,
                json!({ "data": { "cages": same } }),
                "{variables}"
            );
            filtered += 1;
        }

        let mutation = format!(
            "mutation($it: CageInput!) {{ keep(id: \"echo\", input: $it, idempotencyKey: {id:?}) {{ repeat }} }}"
        );
        let answer = client.ask_with(&mutation, variables.clone()).await;
        let fits = |number: i128| (i64::MIN.into()..=u64::MAX.into()).contains(&number);
        if cage.wide > Some(u64::MAX.into()) || cage.signed_wide.is_some_and(|number| !fits(number)) {
            assert!(code(&answer) == "BAD_INPUT" && answer.to_string().contains(field), "{answer}");
        } else {
            assert_eq!(answer, json!({ "data": { "keep": { "repeat": false } } }), "{variables}");
            assert_eq!(zoo.query(&"echo".to_owned(), Look).await.unwrap(), cage, "{variables}");
            assert_eq!(
                client.ask_with(&mutation, variables).await,
                json!({ "data": { "keep": { "repeat": true } } }),
                "{id}"
            );
        }
        kept.push((id, cage));
    }
    assert!(filtered > 25 * ROUNDS, "only {filtered} values were filtered by");

    zoo.shutdown().await.unwrap();
    let (zoo, before) = (Zoo::open(site.options().read_only()).await.unwrap(), site.faults.events_read());
    for (id, cage) in &kept {
        assert_eq!(zoo.query(id, Look).await.unwrap(), *cage);
    }
    assert_eq!(site.faults.events_read(), before, "every state was to come from its snapshot");
}
