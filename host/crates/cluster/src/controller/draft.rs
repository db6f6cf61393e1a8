//! `Draft` keeps the part of a replica's announcement that follows from its catalog.
//!
//! Making that part visits every policy, and it is asked for far more often than it changes.

use std::sync::{Arc, Weak};

use tollgate_engine::load::Loaded;
use tollgate_engine::serving::Catalog;
use tollgate_plan::{Announcement, MAX_ANNOUNCED_BYTES, Progress};

use crate::report::{Launch, Report};

#[derive(Default)]
pub struct Draft {
    loaded: Weak<Loaded>,
    planned: Announcement,
    /// The policies whose progress the report names.
    unsent: Vec<(Arc<str>, Progress)>,
    troubles: Vec<String>,
    /// What follows from those four. None until it is first asked for.
    announcement: Option<Announcement>,
}

impl Draft {
    /// The plan's announcement with the report, cut to fit a Lease.
    pub fn of(
        &mut self,
        catalog: &Catalog,
        launch: &Launch,
        troubles: Vec<String>,
    ) -> Announcement {
        let Catalog { plan, loaded, .. } = catalog;
        let loaded = Arc::downgrade(loaded);
        let unsent = plan.progress.iter().filter(|(_, progress)| Report::names(progress));
        let unsent: Vec<_> = unsent.map(|(name, it)| (name.clone(), it.clone())).collect();
        if !self.loaded.ptr_eq(&loaded)
            || self.planned != plan.announcement
            || self.unsent != unsent
            || self.troubles != troubles
        {
            let planned = plan.announcement.clone();
            *self = Self { loaded, planned, unsent, troubles, announcement: None };
        }
        let make = || Announcement {
            report: serde_json::json!(Report::of(catalog, launch, &self.troubles)).into(),
            ..plan.announcement.clone().within(MAX_ANNOUNCED_BYTES)
        };
        self.announcement.get_or_insert_with(make).clone()
    }
}
