use std::convert::Infallible;
use std::rc::Rc;

use bombay::{Actor, Context};
use identity::identity::Identity;
use identity::keeper::KeeperMsg;

struct Keeper(Rc<Identity>);

impl Actor for Keeper {
    type Msg = KeeperMsg;
    type Error = Infallible;

    async fn handle(&mut self, _: KeeperMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        Ok(())
    }
}

fn main() {}
