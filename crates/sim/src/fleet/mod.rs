//! The fleet's interface. It holds an empty account until the model lands.

mod report;

use std::net::IpAddr;

use serde_json::{Map, Value};

pub use report::*;

use crate::api::{ApiError, Service};
use crate::scenario::{Action, Scenario, ScenarioError};
use crate::time::Moment;

pub struct Fleet;

impl Fleet {
    pub fn new(_: &Scenario, _seed: u64) -> Result<Fleet, ScenarioError> {
        Ok(Fleet)
    }
    pub fn next_due(&self) -> Option<Moment> {
        None
    }
    pub fn advance(&mut self, _to: Moment) {}
    pub fn call(
        &mut self,
        _: Service,
        operation: &str,
        _: &Value,
        _staleness_ms: u64,
    ) -> Result<Value, ApiError> {
        Err(ApiError::not_modelled(operation))
    }
    pub fn resources(&self, _: Service, _operation: &str, _: &Value) -> Vec<Resource> {
        Vec::new()
    }
    pub fn apply(&mut self, _: &Action) -> Result<(), String> {
        Err("the fleet is empty".to_owned())
    }
    pub fn take_notices(&mut self) -> Vec<Notice> {
        Vec::new()
    }
    pub fn take_timeline(&mut self) -> Vec<Happening> {
        Vec::new()
    }
    pub fn dial(&self, _: IpAddr, _port: u16) -> Option<Answer> {
        None
    }
    pub fn check_function(&self, _name: &str, _payload: &Value) -> Option<Result<Value, String>> {
        None
    }
    pub fn is_quiet(&self) -> bool {
        true
    }
    pub fn last_change(&self) -> Moment {
        Moment(0)
    }
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::default()
    }
    pub fn result(&self) -> Map<String, Value> {
        Map::new()
    }
}
