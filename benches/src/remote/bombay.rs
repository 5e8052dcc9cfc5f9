//! A remote actor.

use std::convert::Infallible;

use anyhow::Result;
use bombay::remote::{Network, Node, RemoteRef};
use bombay::{Actor, Context, Msg, Reply};

use super::Remote;
use crate::load::Service;

struct Echo<const INLINE: bool>;

#[derive(Msg)]
#[msg(remote)]
enum EchoMsg {
    Echo(u64, Reply<u64>),
}

impl<const INLINE: bool> Actor for Echo<INLINE> {
    type Msg = EchoMsg;
    type Error = Infallible;
    const INLINE: bool = INLINE;

    async fn handle(&mut self, EchoMsg::Echo(number, reply): EchoMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        reply.send(number);
        Ok(())
    }
}

pub struct Bombay<const INLINE: bool> {
    node: Node,
    echo: RemoteRef<EchoMsg>,
}

impl<const INLINE: bool> Service for Bombay<INLINE> {
    async fn call(&self, caller: u64) -> Result<()> {
        let echoed = self.echo.ask(|reply| EchoMsg::Echo(caller, reply)).await?;
        anyhow::ensure!(echoed == caller, "another caller's answer came");
        Ok(())
    }
}

impl<const INLINE: bool> Remote for Bombay<INLINE> {
    async fn serve(endpoint: String, done: impl Future<Output = ()> + Send) -> Result<()> {
        let node = Node::open(Network::default().listen(&endpoint)).await?;
        let _served = node.serve("echo", &bombay::spawn(Echo::<INLINE>))?;
        done.await;
        node.close().await;
        Ok(())
    }

    async fn connect(endpoint: &str) -> Result<Self> {
        let node = Node::open(Network::default().connect(endpoint)).await?;
        let echo = node.actor::<EchoMsg>("echo")?;
        anyhow::ensure!(echo.reachable().await, "the server is out of reach");
        Ok(Self { node, echo })
    }

    async fn close(&self) -> Result<()> {
        self.node.close().await;
        Ok(())
    }
}
