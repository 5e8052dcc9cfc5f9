//! A link on loopback that can go silent, as one across a broken network does.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Returns an address that leads to `target`. While `is_cut`, nothing passes; afterwards, what was held arrives late.
pub async fn link(target: String, is_cut: watch::Receiver<bool>) -> String {
    link_at("127.0.0.1:0", target, is_cut).await
}

pub async fn link_at(address: &str, target: String, is_cut: watch::Receiver<bool>) -> String {
    let listener = TcpListener::bind(address).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let Ok(far) = TcpStream::connect(&target).await else { continue };
            let [(near_in, near_out), (far_in, far_out)] =
                [near, far].map(|stream| stream.set_nodelay(true).map(|()| stream.into_split()).unwrap());
            tokio::spawn(pass(near_in, far_out, is_cut.clone()));
            tokio::spawn(pass(far_in, near_out, is_cut.clone()));
        }
    });
    address
}

async fn pass(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut is_cut: watch::Receiver<bool>) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        is_cut.wait_for(|is_cut| !is_cut).await.ok().map(drop).filter(|()| length > 0)?;
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
