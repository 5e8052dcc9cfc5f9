//! A command in the form that is sent over the network. A received command gets the same checks as one that is sent
//! within this process.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use crate::bus::call::Swap;
use crate::bus::call::{Call, Envelope, Origin, ReplyTo};
use crate::bus::lineage;
use crate::domain::key::check_id;
use crate::domain::metadata::Lineage;
use crate::domain::order::Incarnation;
use crate::domain::sender::Facts;
use crate::domain::tenant::Tenant;
use crate::engine::command::router::Router;
use crate::{CommandId, Error, Timestamp};

#[derive(Serialize, Deserialize)]
pub(in crate::cluster) struct Command {
    target: String,
    #[serde(with = "serde_bytes")]
    id: Vec<u8>,
    name: String,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
    command_id: CommandId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    principal: Option<String>,
    #[serde(default)]
    pub(in crate::cluster) timeout_ms: Option<u64>,
    #[serde(default)]
    pub(in crate::cluster) hlc: Option<u64>,
    #[serde(default, skip_serializing)]
    trace: Option<Trace>,
    #[serde(default)]
    pub(in crate::cluster) relayed: Option<Relayed>,
}

#[derive(Deserialize)]
struct Trace {
    trace_id: ByteArray<16>,
    span_id: ByteArray<8>,
}

/// The fields that a node adds when it forwards a command. They are ignored in a frame from a client.
#[derive(Serialize, Deserialize)]
pub(in crate::cluster) struct Relayed {
    origin: Sender,
    lineage: Lineage,
    #[serde(rename = "unclaimed")]
    id_is_new: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    incarnation: Option<Incarnation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reply_to: Option<Box<ReplyTo>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    facts: Option<Facts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    swap: Option<Box<Swap>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sender {
    Caller,
    Saga(String),
    Schedule,
    Inbox,
    Blob,
    Accumulator,
    Service,
}

impl Command {
    pub(in crate::cluster) fn of(call: &Call, hlc: u64, limit: Duration) -> Self {
        let origin = match call.origin() {
            Origin::Caller => Sender::Caller,
            Origin::Saga(name) => Sender::Saga(name.into()),
            Origin::Schedule => Sender::Schedule,
            Origin::Inbox => Sender::Inbox,
            Origin::Blob => Sender::Blob,
            Origin::Accumulator => Sender::Accumulator,
            Origin::Service => Sender::Service,
        };
        let envelope = call.envelope();
        Self {
            target: call.target().into(),
            id: call.target_id_bytes().into(),
            name: call.name().into(),
            body: call.payload().into(),
            command_id: call.id().clone(),
            tenant: call.tenant().map(Into::into),
            principal: envelope.principal.clone(),
            timeout_ms: limit.as_millis().try_into().ok(),
            hlc: Some(hlc.max(envelope.after_hlc)),
            trace: None,
            relayed: Some(Relayed {
                origin,
                lineage: envelope.lineage,
                id_is_new: call.take_id_is_new(),
                incarnation: envelope.incarnation,
                time: envelope.time,
                reply_to: envelope.reply_to.clone(),
                facts: call.all_facts().filter(|facts| !facts.is_empty()).cloned(),
                swap: envelope.swap.clone(),
            }),
        }
    }

    pub(in crate::cluster) fn into_call(self, router: &Router) -> Result<Call, Error> {
        let signature = router.by_name(&self.target, &self.name)?;
        std::iter::once(self.command_id.as_str())
            .chain(self.principal.as_deref())
            .map(str::as_bytes)
            .try_for_each(check_id)?;
        signature.check(&self.id, &self.body)?;
        let trace = self.trace.map(|ids| (u128::from_be_bytes(*ids.trace_id), u64::from_be_bytes(*ids.span_id)));
        let Relayed { origin, lineage, id_is_new, incarnation, time, reply_to, facts, swap } =
            self.relayed.unwrap_or_else(|| Relayed {
                origin: Sender::Caller,
                lineage: lineage::root(trace),
                id_is_new: false,
                incarnation: None,
                time: None,
                reply_to: None,
                facts: None,
                swap: None,
            });
        let origin = match origin {
            Sender::Caller => Origin::Caller,
            Sender::Saga(name) => Origin::Saga(router.sagas.iter().find(|known| **known == name).unwrap_or(&"")),
            Sender::Schedule => Origin::Schedule,
            Sender::Inbox => Origin::Inbox,
            Sender::Blob => Origin::Blob,
            Sender::Accumulator => Origin::Accumulator,
            Sender::Service => Origin::Service,
        };
        let after_hlc = self.hlc.unwrap_or_default();
        let envelope = Envelope {
            id: self.command_id,
            tenant: Tenant::try_from(self.tenant)?,
            origin,
            principal: self.principal,
            facts: facts.map(Into::into),
            lineage,
            after_hlc,
            incarnation,
            time,
            reply_to,
            part: None,
            swap,
        };
        Ok(Call::new(signature, &self.id, self.body, envelope).with_new_id(id_is_new))
    }
}
