//! What to serve and what to register, worked out as pure functions.
//!
//! A change takes three steps. [`choose`] picks the version of each policy to serve, from what
//! loaded and what was serving. The [`Planner`] places those versions on paths, and keeps what
//! they replace judging until the API server calls them. On the leader, [`register`] says which
//! webhook entries to write.
//!
//! The crate does no I/O and reads no clock. Callers must gather every input first, and in return
//! a seeded simulation can drive whole clusters through it.
//!
//! One edit among thousands of policies takes several steps. So a plan shares with the last one
//! whatever has not changed, and a step works again only on what its inputs have touched.
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | entry | One webhook in a webhook configuration |
//! | peer | Another replica, known by the announcement in its Lease |
//! | owner | The cluster, or the namespace of a NamespacedPolicy. No owner waits for another. |
//! | live | Of a version: every replica serves it, and the API server calls it |
//! | retiree | An old version that goes on judging until what replaces it is live |
//! | stand-in | A new replica's own version, judging where its peers have an older one |
//! | detour | A temporary path, by which one write moves a mutator from one entry to another |
//! | token | A secret at the start of each registered path, without which a policy does not answer |

mod announcement;
mod api_versions;
mod checkpoint;
mod choose;
mod configuration;
mod coverage;
mod detour;
mod diff;
mod entry;
mod errors;
mod exclusions;
mod filter;
mod handover;
mod join;
mod layout;
mod lingering;
mod moves;
mod planner;
mod progress;
mod register;
mod routing;
mod selection;
mod served_tests;
mod stand_in;
mod status;
mod step;
mod summary;
mod surroundings;
mod token;
mod unit;
mod version;

pub use announcement::{Announcement, Roster, Stage};
pub use choose::{Choice, choose};
pub use configuration::{Endpoint, Registration, Service, WebhookError};
pub use diff::{pair_by_key, pair_up};
pub use entry::{Entry, usual_path};
pub use exclusions::is_never_intercepted;
pub use handover::Retiring;
pub use join::LONGEST_LAG;
pub use layout::{Chain, Conflict, Layout, Style};
pub use planner::{Plan, Planner, Setup};
pub use progress::Progress;
pub use register::{Refusals, register};
pub use routing::{Member, Role, Route, Routes};
pub use selection::Selection;
pub use served_tests::{Test, TestResults, TestRun};
pub use status::{Reason, readiness};
pub use summary::{MAX_ANNOUNCED_BYTES, Peers, Summary};
pub use surroundings::{
    CallTimes, Calls, Moment, Neighbours, SETTLING, Surroundings, View, Webhooks,
};
pub use token::{Accepted, Access, Token, hide_tokens, split_token};
pub use unit::{Cause, Failure, Fallback, Origin, Unit};
pub use version::Version;
