//! What is serving, and what on disk is not.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::routes::Routes;

#[derive(Clone, Default)]
pub struct Catalog {
    pub routes: Routes,
    /// One for each file that does not load.
    pub errors: Vec<String>,
    /// Why each policy that is stale or unavailable is so.
    pub policy_errors: BTreeMap<Arc<str>, String>,
}
