//! Registers a workflow: the routes of the commands to it, the consumer that runs it, and the sender of its calls.

use std::any::TypeId;

use bombay_runtime::platform::Shared;

use super::diagram::{Edge, Node};
use super::plan::Plan;
use super::schema::{Role, StoredType};
use super::targets::signature;
use super::{CommandBus, Wiring};
use crate::bus::stream::StreamKind;
use crate::domain::form::Form;
use crate::domain::key::key_text;
use crate::engine::command::router::Route;
use crate::engine::command::workflow::{CancelOf, EndOf, Purpose, StartOf, WorkflowRoute};
use crate::engine::consumer::workflow::definition::{Definition, Workflow};
use crate::engine::consumer::workflow::{WorkflowRunner, consumer_name};
use crate::engine::journal::owners::Owner;
use crate::engine::journal::workflow::{CANCEL, END, START};
use crate::engine::purge::rules;

/// A workflow that the bus `B` runs.
#[diagnostic::on_unimplemented(
    message = "the bus `{B}` does not run the workflow `{Self}`",
    label = "needs `{Self}` on `{B}`",
    note = "add `{Self}` to `#[command_bus(workflows(..))]`"
)]
pub trait RunBy<B>: Workflow {}

impl<P> Plan<P> {
    fn workflow_route<W: Workflow>(&mut self, purpose: Purpose, name: &'static str, route: TypeId, form: Form) {
        let signature = signature::<W::Key>(StreamKind::Saga, W::NAME, name, route, form);
        self.targets.push(Box::new(move |setup| {
            let handler = Box::new(WorkflowRoute { context: setup.context.clone(), purpose, form });
            setup.routes.push(Route { signature, handler });
        }));
    }
}

impl<B: CommandBus> Wiring<B> {
    /// Registers the workflow `W`.
    #[doc(hidden)]
    pub fn workflow<W: Workflow>(&mut self) {
        let (plan, definition) = (&mut self.0, Shared::new(Definition::of::<W>()));
        let (owner, node, input) = (format!("workflow {}", W::NAME), Node::Workflow(W::NAME), Form::of::<W::Input>());
        // A workflow's streams are a saga's, so the two share their names.
        plan.name("the saga", W::NAME);
        plan.needs_format_two.get_or_insert_with(|| format!("the {owner}"));
        plan.owners.0.push(Owner::workflow::<W::Key>(W::NAME));
        plan.purge_last_owner(rules::of_workflow(W::__purge_after()));

        let acts_on_history = definition.sources.iter().any(|source| source.start.is_some());
        plan.stored_types.push(StoredType { acts_on_history, ..StoredType::id::<W::Key>(&owner) });
        plan.stored_types.push(StoredType::new(&owner, Role::Input, input));
        plan.stored_types.push(StoredType::new(&owner, Role::Result, Form::of::<W::Output>()));
        plan.workflow_route::<W>(Purpose::Start, START, TypeId::of::<StartOf<W>>(), input);
        plan.workflow_route::<W>(Purpose::Cancel, CANCEL, TypeId::of::<CancelOf<W>>(), Form::of::<()>());
        plan.workflow_route::<W>(Purpose::End, END, TypeId::of::<EndOf<W>>(), Form::of::<()>());
        for signal in &definition.signals {
            plan.stored_types
                .push(StoredType { name: signal.name, ..StoredType::new(&owner, Role::Signal, signal.form) });
            plan.workflow_route::<W>(Purpose::Signal, signal.name, signal.route, signal.form);
        }

        plan.edges.extend(definition.sources.iter().map(|source| Edge(Node::Events(source.aggregate), node)));
        plan.edges.extend(definition.commands.iter().map(|(command, _)| Edge(node, Node::Command(*command))));
        plan.edges.extend(definition.children.iter().map(|child| Edge(node, Node::Workflow(child))));
        plan.workflows.push(definition.clone());
        plan.consumer(consumer_name(W::NAME), TypeId::of::<W>(), |setup| {
            WorkflowRunner::new(setup.context.clone(), setup.router.clone(), definition, key_text::<W::Key>)
        });
        plan.dispatcher::<W>(&[StreamKind::Call], W::NAME, true);
    }
}
