//! One case for each decision of the planner that the simulation does not reach, or not exactly.

mod announcements;
mod choosing;
mod compatibility;
mod entries;
mod fixture;
mod handover;
mod increments;
mod joining;
mod moves;
mod registering;
mod tokens;
