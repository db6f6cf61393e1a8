//! The HTTPS port for the API server, the plain port for probes and people, and the life cycle of
//! the process. This is the only crate that names hyper.
//!
//! There is no web framework: a request meets one match on its path, which keeps it cheap.

mod accept;
mod admin;
mod admit;
mod afterwards;
mod background;
mod body;
mod config;
mod development;
mod health_file;
mod lifecycle;
mod listen;
mod pem_files;
mod ports;
mod reply;
mod ui;

pub use config::{Certificate, Config};
pub use lifecycle::run;
