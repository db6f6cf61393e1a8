//! This module shows what a change would do before it is enforced, through shadows, recordings and
//! replay.

pub mod audit_log;
mod background;
mod blind_spots;
mod change;
mod deleted;
pub mod history;
pub mod namespaces;
pub mod record;
mod recorder;
pub mod replay;
mod shadow;
mod trial;

pub use blind_spots::BlindSpot;
pub use change::Change;
pub use recorder::{Recorder, RecorderOptions};
pub use shadow::Shadows;
pub use trial::TrialReport;
