//! The domain is the `shop` crate. The bus, an effect, a sink and one more aggregate are here.

#![deny(warnings)]

use std::sync::mpsc::{Sender, channel};

use bombay::{BoxError, CommandError, CommandId, EffectError, Reason, Recorded, Store};
use serde::{Deserialize, Serialize};
use shop::{Cancel, Expiry, Order, OrderId, Paid, Pay, Picking, Place, Reserve, Reserved, Stock, Takings, TooMuch};

#[derive(Debug, Serialize, Deserialize)]
struct Greet(String);

struct Mailer(Sender<String>);

impl bombay::Target for Mailer {
    const NAME: &str = "mailer";
    type Id = String;
    type Refusal = bombay::Never;
}

impl bombay::Effect<Greet> for Mailer {
    const COMMAND: &str = "Greet";

    async fn perform(&self, to: String, Greet(text): Greet, _: &CommandId) -> Result<(), EffectError<bombay::Never>> {
        Ok(self.0.send(format!("{text}, {to}"))?)
    }
}

struct Index(Sender<u32>);

impl bombay::Sink for Index {
    const NAME: &str = "index";
}

impl bombay::Receives<Stock> for Index {
    async fn receive(&self, recorded: &Recorded<Stock>) -> Result<(), BoxError> {
        Ok(self.0.send(recorded.id)?)
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Engrave([u64; 32]);

#[derive(Debug, Default)]
struct Gift;

#[bombay::aggregate(name = "gift", id = u8, event = shop::OrderEvent, always_exists)]
impl Gift {
    #[command]
    fn engrave(&self, _: Engrave) -> Option<shop::OrderEvent> {
        None
    }
}

#[bombay::command_bus(
    routes(Order: [Place, Pay, Cancel], Stock: [Reserve], Gift: [Engrave]),
    queries(Order: [Paid], Stock: [Reserved]),
    effects(Mailer: [Greet]),
    sagas(Expiry, Picking),
    projections(Takings),
    sinks(Index: [Stock]),
)]
pub struct Kiosk;

const DIAGRAM: &str = r#"flowchart LR
    n0(["Place"]) --> n1["aggregate order"]
    n2(["Pay"]) --> n1
    n3(["Cancel"]) --> n1
    n1 --> n4[/"Placed<br>Paid<br>Cancelled"/]
    n1 --> n5[("unique receipt")]
    n6(["Reserve"]) --> n7["aggregate stock"]
    n7 --> n8[/"Reserved"/]
    n9(["Engrave"]) --> n10["aggregate gift"]
    n10 --> n11[/"Placed<br>Paid<br>Cancelled"/]
    n12(["Greet"]) --> n13[["effect mailer"]]
    n4 --> n14{{"saga expiry"}}
    n14 --> n3
    n14 --> n15(("Lapse"))
    n15 --> n14
    n4 --> n16{{"saga picking"}}
    n16 --> n6
    n4 --> n17[("projection takings v1")]
    n8 --> n18[("sink index")]
"#;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let ((mail, mailed), (index, indexed)) = (channel(), channel());
    let kiosk = Kiosk::open(Store::memory(), Mailer(mail), Index(index)).await?;
    let order = OrderId(1);

    kiosk.ask(&order, Place(7)).await?;
    let paid = kiosk.ask(&order, Pay(600)).await?;
    assert!(matches!(kiosk.ask(&order, Pay(600)).await, Err(CommandError::Refused(Reason::Domain(TooMuch)))));
    assert_eq!(kiosk.query(&order, Paid).await?, 600);
    assert_eq!(kiosk.view::<Takings>().after(&paid).get(&()).await?.map(|row| row.0), Some(600));

    // The type of the id is inferred.
    kiosk.ask(&"Ada".into(), Greet("Hello".into())).await?;
    assert_eq!(mailed.try_recv()?, "Hello, Ada");

    kiosk.settle().await?;
    assert_eq!(kiosk.query(&7, Reserved).await?, 1);
    assert_eq!(indexed.try_recv()?, 7);
    kiosk.shutdown().await?;

    assert_eq!(Kiosk::diagram(), DIAGRAM);
    let layouts: Vec<_> = Kiosk::layouts().iter().map(ToString::to_string).collect();
    let expected = [
        "order::Place: 4 bytes, inline",
        "order::Pay: 8 bytes, inline",
        "order::Cancel: 0 bytes, inline",
        "stock::Reserve: 0 bytes, inline",
        "gift::Engrave: 256 bytes, boxed",
    ];
    assert_eq!(layouts, expected);
    Ok(())
}
