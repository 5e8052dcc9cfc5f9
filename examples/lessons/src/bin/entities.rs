//! Actors by id, started on demand: `cargo run -p lessons --bin entities`.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::{Actor, BoxError, Context, Entities, EntityOptions, Msg, Reply, StopReason};

// ANCHOR: cart
/// Stands in for a database.
type Shelf = Arc<Mutex<HashMap<&'static str, Vec<&'static str>>>>;

struct Cart {
    owner: &'static str,
    items: Vec<&'static str>,
    shelf: Shelf,
}

#[derive(Msg)]
enum CartMsg {
    Add(&'static str),
    List(Reply<Vec<&'static str>>),
}

impl Cart {
    async fn load(owner: &'static str, shelf: Shelf) -> Result<Self, Infallible> {
        let items = shelf.lock().unwrap().get(owner).cloned().unwrap_or_default();
        println!("{owner}'s cart starts with {items:?}");
        Ok(Self { owner, items, shelf })
    }
}

impl Actor for Cart {
    type Msg = CartMsg;
    type Error = Infallible;

    async fn handle(&mut self, msg: CartMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            CartMsg::Add(item) => self.items.push(item),
            CartMsg::List(reply) => reply.send(self.items.clone()),
        }
        Ok(())
    }

    async fn on_stop(&mut self, _: &StopReason) {
        println!("{}'s cart is saved", self.owner);
        self.shelf.lock().unwrap().insert(self.owner, self.items.clone());
    }
}
// ANCHOR_END: cart

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // ANCHOR: main
    // With room for one cart, each change of owner passivates the other's.
    let options = EntityOptions::default().idle_after(Duration::from_secs(60)).max_live(1);
    let shelf = Shelf::default();
    let carts = Entities::new(options, move |owner| Cart::load(owner, shelf.clone()));

    carts.tell(&"Asha", CartMsg::Add("tea")).await?;
    carts.tell(&"Ben", CartMsg::Add("rice")).await?;
    carts.tell(&"Asha", CartMsg::Add("milk")).await?;
    println!("Asha has {:?}", carts.ask(&"Asha", CartMsg::List).await?);
    carts.shutdown().await;
    // ANCHOR_END: main
    Ok(())
}
