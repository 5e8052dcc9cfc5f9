//! What the console knows of a bus from its wiring alone.

use super::map::Map;
use crate::engine::consumer::projection::consumer_name;
use crate::engine::integration::mirrors::Terms;
use crate::engine::wiring::diagram::Node;
use crate::engine::wiring::{CommandBus, Wiring};

pub(crate) struct Outline {
    map: Map,
    /// Each aggregate's name, with a saga, workflow or projection that gets its events.
    pub(super) listeners: Vec<(&'static str, Node)>,
    pub(super) mirrors: Vec<Terms>,
    /// As in the plan.
    outliving: Vec<(&'static str, u32, &'static str)>,
}

impl Outline {
    pub(crate) fn of<B: CommandBus>() -> Self {
        let plan = Wiring::<B>::plan();
        let (map, listeners) = (Map::of(&plan), plan.listeners().collect());
        Self { map, listeners, mirrors: plan.services.mirrors, outliving: plan.outliving }
    }

    pub(crate) fn map(&self, databases: Vec<String>) -> Map {
        self.map.clone().with_databases(databases)
    }

    /// The aggregates whose instances can be purged without their rows in the projection `consumer`.
    pub(crate) fn outlived_by(&self, consumer: &str) -> Vec<&'static str> {
        let own = self.outliving.iter().filter(|(name, version, _)| consumer_name(name, *version) == consumer);
        own.map(|(.., aggregate)| *aggregate).collect()
    }
}
