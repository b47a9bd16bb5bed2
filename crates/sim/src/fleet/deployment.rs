//! ECS's rolling deployments, and their circuit breaker.

use super::host::HostStatus;
use super::task::Definition;
use super::{DefinitionId, Due, Fleet, Kind, ServiceId};
use crate::scenario::Period;

impl Fleet {
    pub(super) fn deploy(&mut self, id: ServiceId, fails_for: Option<Period>) {
        let service = &self.services[id];
        let (working, name) =
            (service.rolling_back_to.unwrap_or(service.definition), service.spec.name.clone());
        let revision = Definition { is_broken: fails_for.is_some(), ..self.definitions[working].clone() };
        let revision = self.add_definition(revision);
        self.set_revision(id, revision);
        self.services[id].rolling_back_to = fails_for.map(|_| working);
        if let Some(lasts) = fails_for.map(|period| self.random.draw(period)) {
            self.after(lasts, Due::BreakCircuit(id, revision));
        }
        self.note(None, None, Kind::Deployed { service: name });
    }

    pub(super) fn break_circuit(&mut self, id: ServiceId, broken: DefinitionId) {
        let service = &mut self.services[id];
        if let Some(working) = service.rolling_back_to.take_if(|_| service.definition == broken) {
            let name = service.spec.name.clone();
            self.set_revision(id, working);
            self.note(None, None, Kind::CircuitBroken { service: name });
        }
    }

    fn set_revision(&mut self, id: ServiceId, revision: DefinitionId) {
        let service = &mut self.services[id];
        (service.definition, service.deployed) = (revision, self.now.timestamp());
        service.deployment = self.random.deployment();
        (service.failed_starts, service.next_start) = (0, self.now);
        for task in service.wanted.clone() {
            let is_draining = self.hosts[self.tasks[task].host].state.now().status == HostStatus::Draining;
            self.set_leaving(task, is_draining);
        }
        self.wake_service(id);
    }
}
