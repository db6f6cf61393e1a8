//! A path that nothing needs any more goes on answering for a while, and allows everything, since
//! some API server may not have seen its entry go.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::diff::pair_by_key;
use crate::handover::GRACE_PERIOD;
use crate::routing::{Route, Routes};
use crate::step::Step;
use crate::surroundings::Moment;

#[derive(Default)]
pub(crate) struct Lingering {
    /// The routes that the last step needed.
    needed: Routes,
    /// Each other path that answers, with its phase and when it was last needed or called.
    paths: BTreeMap<Arc<str>, (Phase, Moment)>,
    /// The routes of both.
    answering: Routes,
}

impl Lingering {
    /// Returns the `needed` routes, and an empty one for each path that was needed or called of late.
    pub fn add_to(&mut self, needed: Routes, step: &Step) -> Routes {
        let has_other_needs = !Arc::ptr_eq(&self.needed, &needed);
        if has_other_needs {
            for (path, before, now) in pair_by_key(&self.needed, &needed) {
                match (before, now) {
                    (Some(route), None) => self.paths.insert(path.clone(), (route.phase, step.now)),
                    (None, _) => self.paths.remove(path),
                    (Some(_), Some(_)) => None,
                };
            }
            self.needed = needed;
        }
        let count = self.paths.len();
        self.paths.retain(|path, (_, needed_at)| {
            let called_at = step.calls.last_call(path).unwrap_or_default();
            *needed_at = step.now.min(*needed_at).max(called_at);
            step.now < *needed_at + GRACE_PERIOD
        });
        if has_other_needs || self.paths.len() < count {
            self.answering = self.needed.clone();
            for (path, (phase, _)) in &self.paths {
                Arc::make_mut(&mut self.answering).insert(path.clone(), Route::empty(*phase));
            }
        }
        self.answering.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}
