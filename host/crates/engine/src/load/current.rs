//! `Load` is the state of the load that is under way.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::digest::Digest;
use tollgate_sandbox::Module;

use super::error::ObtainError;
use crate::source::{ModuleRef, Reading};

/// One reading of the sources, in which each module is fetched once.
#[derive(Default)]
pub struct Load {
    pub reading: Reading,
    /// Whether a policy loads only once its look-ups can answer. Otherwise it loads at once, and
    /// faults until they can.
    pub(super) needs_caches: bool,
    /// Whether the version being loaded is one that the cluster has in force already.
    pub(super) is_last_good: bool,
    /// Whether the cluster has been asked for its kinds during this load.
    pub(super) has_fresh_model: bool,
    pub(super) modules: HashMap<ModuleRef, Result<Arc<Module>, Arc<ObtainError>>>,
    /// The bytes of `modules`, which are dropped with the load.
    pub(super) wasm: HashMap<Digest, Cow<'static, [u8]>>,
}

impl Load {
    /// The module for `reference`, if this load has fetched and compiled it.
    pub(super) fn module(&self, reference: &ModuleRef) -> Option<&Arc<Module>> {
        self.modules.get(reference)?.as_ref().ok()
    }
}
