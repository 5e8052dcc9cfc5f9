//! Exposes an aggregate's `#[query]` as a GraphQL query.

use std::sync::Arc;

use async_graphql::dynamic::{Field, FieldFuture, InputValue, ResolverContext, TypeRef};
use bombay_runtime::platform::BoxFuture;
use serde_json::Value;

use super::mapping::TypeMapping;
use super::mutation::{bad_input, input_reader, parse_id};
use super::types::{Direction, Types, nullable};
use super::variables::argument;
use super::{Operation, id_text};
use crate::engine::panic_to_error;
use crate::service::problem::Problem;
use crate::service::{Principal, Scope};
use crate::wiring::{AnsweredBy, CommandBus};
use crate::{Bus, Error, IdOf, Stored};

#[derive(Clone)]
pub(in crate::service) struct Query {
    pub(in crate::service) name: String,
    pub(in crate::service) scope: Scope,
    pub(in crate::service) input: TypeMapping,
    pub(in crate::service) output: Arc<TypeMapping>,
}

/// Takes the principal, an id and the input, and gives the answer as a client sees it. It hides the query's type from
/// the executor.
pub(in crate::service) type Asker =
    Box<dyn for<'a> Fn(&'a Query, &'a Principal, String, Value) -> BoxFuture<'a, Result<Value, Error>> + Send + Sync>;

impl Query {
    pub(super) fn field(&self, index: usize, types: &mut Types) -> Result<Field, Error> {
        let query = Arc::new(self.clone());
        let mut field =
            Field::new(&self.name, nullable(types.type_ref(&self.output, Direction::Out)?), move |context| {
                let query = query.clone();
                FieldFuture::new(async move {
                    let operation: &Operation = context.data()?;
                    Ok(operation.write_root(&context, "Query", |_| query.ask(index, operation, &context)).await)
                })
            });
        field = field.description(format!("Null if nothing has this id. Needs the scope `{}`.", self.scope));
        field = field.argument(InputValue::new("id", TypeRef::named_nn(TypeRef::ID)));
        if self.input != TypeMapping::Unit {
            field = field.argument(InputValue::new("input", types.type_ref(&self.input, Direction::In)?));
        }
        Ok(field)
    }

    async fn ask(&self, index: usize, operation: &Operation, context: &ResolverContext<'_>) -> Result<Value, Problem> {
        let Operation { executor, caller, account, .. } = operation;
        caller.principal.require(self.scope)?;
        let id = argument(context, "id").map(id_text).unwrap_or_default();
        let asking = async {
            let input = self.input.to_serde(argument(context, "input").unwrap_or_default()).map_err(bad_input)?;
            executor.queries[index](self, &caller.principal, id, input).await
        };
        account.send(asking).await.map_err(|error| Problem::of(&self.name, error))
    }
}

pub(in crate::service) fn asker<B: CommandBus, Q: AnsweredBy<B, Answer: Stored> + Stored + Send>(
    bus: Bus<B>,
    allows: impl Fn(&Principal, &IdOf<Q::Target>, &Q) -> bool + Send + Sync + 'static,
) -> Asker {
    let read_input = input_reader::<Q>();
    Box::new(move |Query { name, output, .. }, principal, id, input| {
        let checked = panic_to_error(|| {
            let (id, query) = (parse_id::<Q::Target>(&id)?, read_input(input)?);
            match allows(principal, &id, &query) {
                true => Ok((id, query)),
                false => Err(Error::Denied(format!("{} may not ask this `{name}`", principal.id()))),
            }
        });
        let bus = bus.tenant_of(principal);
        Box::pin(async move {
            let (id, query): (_, Q) = checked?;
            match bus.query(&id, query).await {
                Err(Error::NotFound) => Ok(Value::Null),
                answer => panic_to_error(|| output.show(&answer?).map_err(Error::Handler)),
            }
        })
    })
}
