//! Registers an aggregate's kinds of blob and its accumulators.

use super::diagram::{Edge, Node};
use super::plan::Plan;
use super::schema::{Role, StoredType};
use crate::domain::form::{CommandType, Form};
use crate::{Aggregate, Error};

impl<P> Plan<P> {
    /// Call this once the aggregate's routes are registered.
    pub(super) fn content<A: Aggregate>(&mut self) {
        for terms in A::__BLOBS.iter().map(|kind| kind.terms) {
            let owner = self.declare::<A>("blobs", terms.name, Node::Blobs(A::NAME, terms.name), terms.command);
            self.require(terms.check_types());
            self.stored_types.push(StoredType::name(&owner, false));
            self.blobs.push(terms);
        }
        #[cfg(feature = "simulation")]
        if !A::__BLOBS.is_empty() {
            self.blob_folds.push((A::NAME, crate::engine::command::blobs::listing::fold::<A>));
        }
        for terms in A::__ACCUMULATORS {
            let owner =
                self.declare::<A>("accumulator", terms.name, Node::Accumulator(A::NAME, terms.name), terms.command);
            self.stored_types
                .push(StoredType { key: Some(terms.key), ..StoredType::new(&owner, Role::Id, Form::of::<()>()) });
            self.accumulators.push(*terms);
        }
    }

    /// Declares `what` of `A` under `name`, with the `command` that it sends. Returns its name in the schema lock.
    fn declare<A: Aggregate>(&mut self, what: &str, name: &str, node: Node, command: CommandType) -> String {
        let (owner, id) = (format!("{what} {}.{name}", A::NAME), (command.id)());
        self.name(&format!("among the {what} of `{}`,", A::NAME), name);
        self.needs_format_two.get_or_insert_with(|| format!("the {owner}"));
        self.edges.push(Edge(node, Node::Command(id)));
        if !self.signatures.iter().any(|route| route.type_id == id && route.target == A::NAME) {
            let (command, cure) = ((command.name)(), "add it to its aggregate's list in `#[command_bus(routes(..))]`");
            self.require(Err(Error::Wiring(format!("the bus does not route `{command}`, for the {owner}; {cure}"))));
        }
        owner
    }
}
