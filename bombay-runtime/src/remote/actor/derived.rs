//! What `#[msg(remote)]` generates code against.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::pin::Pin;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use super::Rejection;
use super::cbor::{self, Fields, malformed};
use super::frame::Response;
use crate::{Answer, Msg, Reply};

/// A value, or why a message cannot cross.
pub type Fallible<T> = Result<T, Rejection>;
/// A command's name, and its fields if it has any.
pub type Encoded = (&'static str, Option<Vec<u8>>);
/// A command's fields, as they arrived.
pub type Args<'a> = Option<&'a [u8]>;

/// A message enum that can be sent to another process. Derive it with `#[derive(Msg)]` and `#[msg(remote)]`.
///
/// Each field and answer needs serde's two traits, unless its variant is marked `#[msg(local)]`:
///
/// ```compile_fail,E0277
/// # extern crate bombay_runtime as bombay;
/// # use bombay_macros::Msg;
/// #[derive(Msg)]
/// #[msg(remote)]
/// enum ServerMsg {
///     Adopt(std::net::TcpStream),
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another process",
    note = "add `#[msg(remote)]` to it, under `#[derive(bombay::Msg)]`"
)]
pub trait RemoteMsg: Msg {
    /// What crosses the wire: the enum without its reply ports and local variants.
    #[doc(hidden)]
    type Command: Into<Lifted<Self>>;

    /// The name and fields of its command. The message stays whole, so that it can be handed back.
    #[doc(hidden)]
    fn encode(&self) -> Fallible<Encoded>;

    #[doc(hidden)]
    fn decode(name: &str, args: Args<'_>) -> Fallible<Self::Command>;

    /// Passes an answer to the message's reply port.
    #[doc(hidden)]
    fn answer(self, value: &[u8]) -> Fallible<()>;
}

/// A field or an answer of a remote message.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another process",
    label = "needs serde's `Serialize` and `Deserialize`, and `Send`",
    note = "derive them, or mark the variant `#[msg(local)]` to keep it within this process"
)]
pub trait Sendable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Sendable for T {}

pub(super) type Answering = Pin<Box<dyn Future<Output = Response> + Send>>;

/// All that needs `T: Sendable`, as values. The bound is then stated once for a field, and fails once.
pub struct Codec<T> {
    encode: fn(&T) -> Fallible<Vec<u8>>,
    decode: fn(&[u8]) -> Fallible<T>,
    answering: fn(Answer<T>) -> Answering,
}

/// The codec of a field or an answer.
pub const fn codec<T: Sendable>() -> Codec<T> {
    Codec { encode: cbor::encode, decode: cbor::decode, answering: |answer| Box::pin(answering(answer)) }
}

async fn answering<T: Sendable>(answer: Answer<T>) -> Response {
    let Ok(value) = answer.await else { return Response::NoReply };
    let encoded = cbor::encode(&value).and_then(cbor::bounded);
    encoded.map_or_else(|cause| Response::BadAnswer(cause.to_string()), Response::Answered)
}

impl<T> Codec<T> {
    /// Encodes a field.
    pub fn encode(&self, value: &T) -> Fallible<Vec<u8>> {
        (self.encode)(value)
    }

    /// Decodes a field or an answer.
    pub fn decode(&self, bytes: &[u8]) -> Fallible<T> {
        (self.decode)(bytes)
    }

    /// Attaches a reply port whose answer goes back over the wire.
    pub fn ask<M>(&self, question: impl FnOnce(Reply<T>) -> M) -> Lifted<M> {
        let (reply, answer) = Reply::channel();
        Lifted { message: question(reply), answering: Some((self.answering)(answer)) }
    }
}

/// A command as the actor's own message.
pub struct Lifted<M> {
    pub(super) message: M,
    pub(super) answering: Option<Answering>,
}

/// A message without a reply port.
pub fn tell<M>(message: M) -> Lifted<M> {
    Lifted { message, answering: None }
}

/// Joins encoded fields: in a map if they have `names`, and otherwise in an array.
pub fn join(names: &[&str], values: &[Vec<u8>]) -> Option<Vec<u8>> {
    let named: Vec<_> = names.iter().zip(values).map(|(name, value)| (*name, &**value)).collect();
    (!values.is_empty()).then(|| if names.is_empty() { cbor::array(values) } else { cbor::map(&named) })
}

/// Undoes [`join`]. A named field that is absent reads as null, so that an `Option` can be added later.
pub fn split<'a, const N: usize>(names: &[&str], args: Args<'a>) -> Fallible<[&'a [u8]; N]> {
    const NULL: &[u8] = &[0xf6];
    const EMPTY_MAP: &[u8] = &[0xa0];
    let values = match args {
        _ if !names.is_empty() => {
            let fields = Fields::of(args.unwrap_or(EMPTY_MAP))?;
            names.iter().map(|name| fields.raw(name).unwrap_or(NULL)).collect()
        }
        Some(args) if N > 0 => cbor::items(args)?,
        _ => Vec::new(),
    };
    values.try_into().map_err(|found: Vec<_>| malformed(format!("`args` has {} items instead of {N}", found.len())))
}
