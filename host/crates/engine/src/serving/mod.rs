//! This module turns each plan into the routes that a server answers with, and swaps them whole.
//!
//! It is the I/O around `tollgate_plan::Planner`. It runs apart from loading, so a slow compile
//! never keeps a retired policy judging or a new replica waiting.

mod catalog;
mod index;
mod publisher;
mod route;

pub use catalog::Catalog;
pub use publisher::Publisher;
pub use route::Route;
