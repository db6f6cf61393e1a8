//! This module loads other engines' resources, which `--follow` serves where they are.
//!
//! `lists` is what the watches have seen, and `documents` is that as one load reads it. `attempts`
//! translates each resource, and `gather` makes a unit of it, so that a broken one holds up no
//! other. `record` keeps the last good versions, since an engine's status has no place for them.

mod attempts;
mod documents;
mod gather;
mod lists;
mod outcome;
mod record;
mod resource;

pub use tollgate_foreign::follow::{FOLLOWABLE, Follow, Followable, Role, Setup, Stage};

pub(super) use self::documents::Documents;
pub(super) use self::gather::{Gathered, Refusals};
pub use self::lists::{Followed, List, Lists};
pub(super) use self::outcome::Outcome;
pub use self::record::{Record, Records};
pub use self::resource::FollowedResource;
