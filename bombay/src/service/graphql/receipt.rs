//! The GraphQL type `Receipt`, which every mutation returns.

use async_graphql::Name;
use async_graphql::dynamic::{Field, Object, TypeRef};
use serde_json::Value;

use super::mapping::long;
use super::types::{LONG, plain_field};
use crate::Receipt;

pub(super) const RECEIPT: &str = "Receipt";
pub(super) const UPLOADS: &str = "uploads";

#[derive(Clone, Copy)]
pub(super) enum ReceiptField {
    Version,
    Position,
    Repeat,
}

impl ReceiptField {
    const ALL: [Self; 3] = [Self::Version, Self::Position, Self::Repeat];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Version => "version",
            Self::Position => "position",
            Self::Repeat => "repeat",
        }
    }

    pub(super) fn of(self, receipt: &Receipt) -> Value {
        match self {
            Self::Version => long(receipt.version().get()),
            Self::Position => long(receipt.position().get()),
            Self::Repeat => receipt.is_repeat().into(),
        }
    }

    fn declare(self) -> Field {
        let (ty, about) = match self {
            Self::Version => (LONG, "The aggregate's version just after the command."),
            Self::Position => (LONG, "Pass it to a query as `atLeast` to read this write."),
            Self::Repeat => {
                (TypeRef::BOOLEAN, "Whether the idempotency key had been seen, so that nothing new happened.")
            }
        };
        plain_field(self.name(), TypeRef::named_nn(ty)).description(about)
    }
}

/// A receipt, and the uploads of the files that its command has declared.
pub(super) struct Sent(pub(super) Receipt, pub(super) Vec<Value>);

/// `upload` is the type of an upload, if any mutation takes files.
pub(super) fn receipt_type(upload: Option<&str>) -> Object {
    let receipt = Object::new(RECEIPT).description("Proof that a command is durable.");
    let about =
        "One for each file that the command has declared and its aggregate holds. A list's files keep their order.";
    let uploads = upload.map(|upload| plain_field(UPLOADS, TypeRef::named_nn_list_nn(upload)).description(about));
    ReceiptField::ALL.map(ReceiptField::declare).into_iter().chain(uploads).fold(receipt, Object::field)
}

pub(super) fn receipt_value(Sent(receipt, uploads): Sent) -> async_graphql::Value {
    let fields = ReceiptField::ALL.map(|field| (Name::new(field.name()), async_graphql::value!(field.of(&receipt))));
    async_graphql::Value::Object(
        fields.into_iter().chain([(Name::new(UPLOADS), async_graphql::value!(uploads))]).collect(),
    )
}
