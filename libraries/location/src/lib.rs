//! Where Gatekeeper's mutators write. `std:assign` follows a location through an object, and the
//! host compares locations to find mutators that Gatekeeper would set aside.

mod path;
mod target;

pub use path::{Node, parse};
pub use target::Target;
