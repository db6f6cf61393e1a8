//! The API model: findings, the object offline, and what must not pass in silence.

mod findings;
mod mutate;
mod sent;
mod silent;
mod sources;
mod types;
