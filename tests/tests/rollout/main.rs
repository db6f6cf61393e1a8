//! Served tests, shadows, recording, replay and the status page.

mod guide;
mod record;
mod replay;
mod served_tests;
mod shadow;
mod ui;
