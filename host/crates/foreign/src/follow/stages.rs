//! `Follow` is what the flags say of the engines to follow, and of the stage that each is at.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tollgate_api::config::{Mode, Phase};

use super::{FOLLOWABLE, Followable, followable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Observe,
    Enforce,
    Replace,
}

/// Replicas announce it, so fields may only be added.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Follow {
    /// By the engine's name.
    pub stages: BTreeMap<String, Stage>,
    /// Kyverno's ConfigMap, as `NAMESPACE/NAME`.
    pub kyverno_config: String,
    pub gatekeeper_namespace: String,
    /// Globs of the other namespaces that may take Gatekeeper's ignore label.
    pub gatekeeper_exempt_namespaces: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum StageError {
    #[error("write ENGINE=STAGE, such as kyverno=observe")]
    Form,
    #[error("the engines are {}", FOLLOWABLE.map(|it| it.name()).join(", "))]
    Engine,
    #[error("the stages are observe, enforce and replace")]
    Stage,
}

impl Default for Follow {
    fn default() -> Self {
        Self {
            stages: BTreeMap::new(),
            kyverno_config: "kyverno/kyverno".into(),
            gatekeeper_namespace: "gatekeeper-system".into(),
            gatekeeper_exempt_namespaces: Vec::new(),
        }
    }
}

impl Follow {
    pub fn stage(&self, engine: &str) -> Option<Stage> {
        self.stages.get(engine).copied()
    }

    pub fn engines(&self) -> impl Iterator<Item = (&'static dyn Followable, Stage)> {
        self.stages.iter().filter_map(|(name, stage)| Some((followable(name)?, *stage)))
    }

    /// Reads one `ENGINE=STAGE`.
    pub fn parse_stage(text: &str) -> Result<(String, Stage), StageError> {
        let (engine, stage) = text.split_once('=').ok_or(StageError::Form)?;
        let engine = followable(engine.trim()).ok_or(StageError::Engine)?;
        let all = [Stage::Observe, Stage::Enforce, Stage::Replace];
        let stage = all.into_iter().find(|it| it.to_string() == stage.trim());
        Ok((engine.name().to_owned(), stage.ok_or(StageError::Stage)?))
    }
}

impl Stage {
    /// The mode in which a policy runs at this stage. While the engine is there its mutators patch,
    /// and Tollgate's must not patch again.
    pub fn mode(self, phase: Phase, written: Mode) -> Mode {
        match (self, phase) {
            (Self::Observe, _) | (Self::Enforce, Phase::Mutate) => Mode::Audit,
            _ => written,
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
