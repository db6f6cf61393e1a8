//! The test gate, shadows, recording, replay and the status page.

mod gate;
mod guide;
mod record;
mod replay;
mod shadow;
mod ui;
