//! From an edited object to a JSON Patch.

mod align;
mod diff;
mod merge;
mod nulls;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

pub use diff::diff;
pub use merge::edit;
pub use nulls::drop_new_nulls;
