//! What to serve and what to register, worked out as pure functions.
//!
//! A change takes three steps. [`choose`] picks the version of each policy to serve, from what
//! loaded and what was serving. The [`Planner`] places those versions on paths, and keeps what
//! they replace judging until the API server calls them. On the leader, [`register`] says which
//! webhook entries to write.
//!
//! The crate does no I/O and reads no clock. Callers must gather every input first, and in return
//! a seeded simulation can drive whole clusters through it in a millisecond each.

mod announcement;
mod api_versions;
mod choose;
mod configuration;
mod coverage;
mod entry;
mod errors;
mod filter;
mod gate;
mod handover;
mod join;
mod layout;
mod planner;
mod reach;
mod register;
mod routing;
mod selection;
mod stand_in;
mod status;
mod surroundings;
mod unit;
mod version;

pub use announcement::{Announcement, Roster, Stage};
pub use choose::choose;
pub use configuration::{Endpoint, Registration, Service, WebhookError, is_never_intercepted};
pub use entry::Entry;
pub use gate::{Test, TestResults, TestRun};
pub use handover::Retiring;
pub use layout::{Chain, Conflict, Layout, Style};
pub use planner::{Plan, Planner, Setup};
pub use reach::Progress;
pub use register::{Refusals, register};
pub use routing::{Member, Role, Route};
pub use selection::Selection;
pub use status::{Reason, readiness};
pub use surroundings::{Calls, Moment, Neighbours, SETTLING, Surroundings, View, Webhooks};
pub use unit::{Cause, Failure, Fallback, Origin, Unit};
pub use version::Version;
