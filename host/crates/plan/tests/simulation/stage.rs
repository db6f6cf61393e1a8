//! The stages of `--follow`. In a cluster that follows an engine, every resource is that engine's.

use crate::policy::{Policy, is_in_files};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Observe,
    Enforce,
    Replace,
}

pub const STAGES: [Stage; 3] = [Stage::Observe, Stage::Enforce, Stage::Replace];

impl Policy {
    /// The policy as a replica at this stage serves it. None follows no engine.
    pub fn at(&self, stage: Option<Stage>) -> Self {
        let only_observes = match stage.filter(|_| !is_in_files(self.family)) {
            Some(Stage::Observe) => true,
            Some(Stage::Enforce) => self.mutates,
            Some(Stage::Replace) | None => false,
        };
        Self { audits: self.audits || only_observes, ..self.clone() }
    }
}
