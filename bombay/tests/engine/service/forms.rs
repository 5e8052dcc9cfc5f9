use std::collections::BTreeMap;
use std::net::IpAddr;

use bombay::{Recorded, Rows, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::board::{Note, Unpin, Wall, WallEvent};
use super::client::code;
use super::{MEMBER, service, start};
use crate::site::Site;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    small_number: i16,
    ratio: f64,
    at: Timestamp,
    address: IpAddr,
    #[serde(alias = "old_name")]
    new_name: String,
    #[serde(default)]
    extra: u8,
    maybe: Option<Point>,
    points: Vec<Point>,
    shapes: Vec<Shape>,
    colour: Colour,
    map: BTreeMap<String, (u8, bool)>,
    tree: Tree,
    other: other::Point,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Point {
    x: i64,
}

mod other {
    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub struct Point {
        is_far: bool,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Shape {
    Nothing,
    Dot(Point),
    Circle { radius: u8 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Colour {
    DarkRed,
    Green,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tree {
    children: Vec<Tree>,
}

#[bombay::projection(name = "sample", key = String)]
impl Sample {
    #[on(Wall)]
    fn keep(rows: &mut Rows<Self>, recorded: &Recorded<Wall>) {
        if let WallEvent::Sampled(sample) = &recorded.event {
            rows.insert(&recorded.id, (**sample).clone());
        }
    }
}

#[tokio::test]
async fn every_kind_of_serde_type_goes_in_and_comes_back() {
    let service = service().mutation::<Sample>("keep", MEMBER).view::<Sample>("samples", MEMBER);
    let sdl = service.sdl().unwrap().replace('\t', "");
    let input = "input SampleInput {\nsmallNumber: Int!\nratio: Float!\nat: String!\naddress: String!\nnewName: String\noldName: String\n\
        extra: Int\nmaybe: PointInput\npoints: [PointInput!]!\nshapes: [ShapeInput!]!\ncolour: Colour!\nmap: JSON\ntree: TreeInput!\n\
        other: PointInput2!\n}";
    assert!(sdl.contains(input) && sdl.contains("input ShapeInput @oneOf"), "{sdl}");

    let (board, client) = start(&Site::memory(), service).await;
    let mut sample = json!({
        "smallNumber": -3, "ratio": 0.5, "at": "2007-03-16T12:00:00Z", "address": "192.0.2.1", "oldName": "n", "maybe": null,
        "points": [{ "x": "-9007199254740993" }], "colour": "DARK_RED", "map": { "a_b": [1, true] },
        "shapes": [{ "nothing": true }, { "dot": { "x": 1 } }, { "circle": { "radius": 2 } }],
        "tree": { "children": [{ "children": [] }] }, "other": { "isFar": true },
    });
    let keep = r#"mutation($sample: SampleInput!) { keep(id: "a", input: $sample) { version } }"#;
    assert_eq!(
        client.ask_with(keep, json!({ "sample": sample })).await,
        json!({ "data": { "keep": { "version": 1 } } })
    );
    board.settle().await.unwrap();

    let query = r#"{ samples(where: { colour: DARK_RED, smallNumber: -3 }) { row { smallNumber ratio at address oldName newName extra maybe { x }
        points { x } colour map shapes { nothing dot { x } circle { radius } } tree { children } other { isFar } } } }"#;
    let mut expected = sample.clone();
    (expected["newName"], expected["extra"]) = ("n".into(), 0.into());
    for shape in expected["shapes"].as_array_mut().unwrap() {
        for variant in ["nothing", "dot", "circle"] {
            shape.as_object_mut().unwrap().entry(variant).or_insert(json!(null));
        }
    }
    assert_eq!(client.ask(query).await, json!({ "data": { "samples": [{ "row": expected }] } }));
    assert_eq!(client.ask("{ samples(where: { colour: GREEN }) { key } }").await["data"]["samples"], json!([]));

    sample["smallNumber"] = 40_000.into();
    let refused = client.ask_with(keep, json!({ "sample": sample })).await;
    assert!(code(&refused) == "BAD_INPUT" && refused.to_string().contains("small_number"), "{refused}");
}

#[test]
fn a_name_that_graphql_cannot_have_is_an_error() {
    let cases = [
        (service().view::<Note>("my-notes", MEMBER), "`my-notes` in the views is no GraphQL name"),
        (service().view::<Note>("me", MEMBER), "cannot be named `me`"),
        (service().mutation::<Unpin>("unpin", MEMBER).mutation::<Unpin>("unpin", MEMBER), "`unpin` occurs twice"),
    ];
    for (service, message) in cases {
        assert!(service.sdl().unwrap_err().to_string().contains(message));
    }
}
