//! This crate serves the HTTPS port for the API server and the plain port for probes and people,
//! and runs the life cycle of the process. It also serves the page of `tollgate ui`. It is
//! the only crate that names hyper.
//!
//! There is no web framework: routing is a `match` and a map look-up, which keeps a request cheap.

mod accept;
mod admin;
mod admit;
mod afterwards;
mod background;
mod body;
mod config;
mod converse;
mod development;
mod health_file;
mod lifecycle;
mod listen;
pub mod log;
mod pem_files;
mod problems;
mod read_ahead;
mod reply;
mod resume;
mod state;
mod traces;
mod ui;

pub use config::{Certificate, Config};
pub use lifecycle::run;
pub use ui::{LocalPage, PageError};
