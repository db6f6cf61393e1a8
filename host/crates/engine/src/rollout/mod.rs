//! Knowing what a change will do before it does it: shadows, recordings and their replay.

pub mod audit_log;
mod background;
mod change;
pub mod history;
pub mod record;
mod recorder;
mod redact;
pub mod replay;
mod shadow;
mod trial;

pub use change::Change;
pub use recorder::{Recorder, RecorderOptions};
pub use shadow::Shadows;
pub use trial::TrialReport;
