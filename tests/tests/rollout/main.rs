//! Served tests, shadows, recording, replay, comparing and the status page.

mod compare;
mod guide;
mod record;
mod replay;
mod served_tests;
mod shadow;
mod ui;
