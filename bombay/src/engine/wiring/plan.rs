//! The result of wiring: what there is, and how to start each piece once the store is open.

use std::any::TypeId;
use std::collections::BTreeSet;

use bombay_runtime::EntityOptions;
use bombay_runtime::platform::{BoxFuture, Shared};

use super::schema::Reader;
use crate::bus::call::Signature;
use crate::bus::router::{Route, Router};
use crate::bus::stream::{Kind, check_name};
use crate::domain::key::{Key, key_text};
use crate::engine::consumer::status::Handle;
use crate::engine::consumer::{Consumer, runner};
use crate::engine::context::Core;
use crate::engine::diagram::{CommandLayout, Link};
use crate::engine::host::Hosting;
use crate::{ConsumerOptions, Error};

/// Who owns streams under a stored name, and how their ids read.
pub(in crate::engine) struct Owner {
    pub(in crate::engine) kind: Kind,
    pub(in crate::engine) name: &'static str,
    pub(in crate::engine) id_text: fn(&[u8]) -> String,
    #[cfg(feature = "service")]
    pub(in crate::engine) parse_id: fn(&str) -> Option<Vec<u8>>,
}

impl Owner {
    pub(super) fn new<K: Key>(kind: Kind, name: &'static str) -> Self {
        Self {
            kind,
            name,
            id_text: key_text::<K>,
            #[cfg(feature = "service")]
            parse_id: |text| K::parse(text).as_ref().map(crate::domain::key::bytes_of),
        }
    }
}

pub(in crate::engine) struct TargetSite<'a, P> {
    pub(in crate::engine) core: &'a Shared<Core>,
    pub(in crate::engine) parts: &'a Shared<P>,
    pub(in crate::engine) entities: &'a EntityOptions,
    pub(in crate::engine) hosts: Vec<Box<dyn Hosting>>,
    pub(in crate::engine) routes: Vec<Route>,
}

pub(in crate::engine) struct ConsumerSite<'a, P> {
    pub(in crate::engine) core: &'a Shared<Core>,
    pub(in crate::engine) parts: &'a Shared<P>,
    pub(in crate::engine) router: &'a Shared<Router>,
    /// Each projection's name and version.
    pub(in crate::engine) projections: &'a [(&'static str, u32)],
}

pub(in crate::engine) type Starting = BoxFuture<'static, Result<Handle, Error>>;
type StartTarget<P> = Box<dyn FnOnce(&mut TargetSite<'_, P>)>;
type StartConsumer<P> = Box<dyn FnOnce(&ConsumerSite<'_, P>, String, ConsumerOptions) -> Starting>;

pub(in crate::engine) struct PlannedConsumer<P> {
    pub(in crate::engine) name: String,
    /// The type by which `Options::consumer` names it.
    pub(in crate::engine) owner: TypeId,
    pub(in crate::engine) start: StartConsumer<P>,
}

pub(in crate::engine) struct Plan<P> {
    pub(in crate::engine) owners: Vec<Owner>,
    pub(in crate::engine) targets: Vec<StartTarget<P>>,
    pub(in crate::engine) consumers: Vec<PlannedConsumer<P>>,
    pub(in crate::engine) projections: Vec<(&'static str, u32)>,
    pub(in crate::engine) signatures: Vec<Signature>,
    pub(in crate::engine) links: Vec<Link>,
    pub(in crate::engine) layouts: Vec<CommandLayout>,
    pub(in crate::engine) event_names: Vec<(&'static str, Vec<&'static str>)>,
    pub(in crate::engine) sagas: Vec<&'static str>,
    pub(super) readers: Vec<Reader>,
    #[cfg(feature = "zenoh")]
    pub(super) services: super::integration::Services,
    claimed: BTreeSet<String>,
    mistake: Option<Error>,
}

impl<P> Default for Plan<P> {
    fn default() -> Self {
        Self {
            owners: Vec::new(),
            targets: Vec::new(),
            consumers: Vec::new(),
            projections: Vec::new(),
            signatures: Vec::new(),
            links: Vec::new(),
            layouts: Vec::new(),
            event_names: Vec::new(),
            sagas: Vec::new(),
            readers: Vec::new(),
            #[cfg(feature = "zenoh")]
            services: Default::default(),
            claimed: BTreeSet::new(),
            mistake: None,
        }
    }
}

impl<P> Plan<P> {
    /// The macros check names as they compile; this and `unique` are for what is wired by hand.
    pub(super) fn name(&mut self, what: &str, name: &str) {
        self.mistake = self.mistake.take().or(check_name(name).err());
        self.unique(format!("{what} `{name}`"));
    }

    pub(super) fn unique(&mut self, what: String) {
        if let Some(what) = self.claimed.replace(what) {
            self.mistake.get_or_insert(Error::Wiring(format!("{what} is declared twice")));
        }
    }

    pub(in crate::engine) fn check(&self) -> Result<(), Error> {
        self.mistake.clone().map_or(Ok(()), Err)
    }

    pub(in crate::engine) fn consumer<C: Consumer>(
        &mut self,
        name: String,
        owner: TypeId,
        build: impl FnOnce(&ConsumerSite<'_, P>) -> C + 'static,
    ) {
        let start = move |site: &ConsumerSite<'_, P>, name: String, options: ConsumerOptions| -> Starting {
            Box::pin(runner::start(build(site), site.core.clone(), name, options))
        };
        self.consumers.push(PlannedConsumer { name, owner, start: Box::new(start) });
    }
}
