//! What a server answers with: the routes that a plan gives, swapped whole as the plan changes.
//!
//! This is the I/O around `tollgate_plan::Planner`. It runs apart from loading, so a slow compile
//! never keeps a retired policy judging or a new replica waiting.

mod catalog;
mod publisher;
mod route;

pub use catalog::Catalog;
pub use publisher::Publisher;
pub use route::Route;
