//! Fixtures for tests and benchmarks that drive the real `tollgate` binary.
//!
//! A fixture panics when it cannot do its job, and cleans up when it is dropped. Every socket is
//! on 127.0.0.1.

pub mod answer;
pub mod browser;
pub mod cases;
pub mod chart;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod collector;
pub mod connection;
pub mod deployer;
pub mod documents;
pub mod fields;
pub mod fleet;
pub mod folder;
pub mod front;
mod images;
pub mod kyverno;
pub mod load;
pub mod markdown;
pub mod metrics;
pub mod paths;
pub mod peers;
pub mod pki;
pub mod pods;
pub mod port;
pub mod process;
pub mod projects;
pub mod proxy;
pub mod registry;
pub mod rego;
pub mod review;
pub mod server;
pub mod sigstore;
pub mod throttle;
pub mod tools;
mod traffic;
pub mod tuf;
pub mod wait;

/// Asserts that a text contains each of the fragments.
#[macro_export]
macro_rules! assert_contains {
    ($text:expr, $($fragment:expr),+ $(,)?) => {
        match &$text {
            text => {
                $(assert!(text.contains($fragment), "{:?} is not in {text:?}", $fragment);)+
            }
        }
    };
}
