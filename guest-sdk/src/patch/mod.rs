//! From an edited object to a JSON Patch.

mod align;
mod diff;
mod draft;
mod merge;
mod nulls;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use diff::diff;
pub use draft::Draft;
pub use merge::edit;
use nulls::drop_new_nulls;
