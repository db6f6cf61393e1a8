//! Writing to the server's log.

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the usual levels")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes to the server's log, or to standard error in a native test.
///
/// Keep objects out of it: they may be Secrets.
pub fn log(level: Level, message: &str) {
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{level:?}: {message}");

    #[cfg(target_arch = "wasm32")]
    {
        use bindings::tollgate::policy::log as host;
        let level = match level {
            Level::Debug => host::Level::Debug,
            Level::Info => host::Level::Info,
            Level::Warn => host::Level::Warn,
            Level::Error => host::Level::Error,
        };
        host::log(level, message);
    }
}

/// A trap carries no text, so a panic's message has to leave before it.
#[cfg(target_arch = "wasm32")]
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        panic.to_string().chars().for_each(bindings::tollgate::policy::log::last_words);
    }));
}

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-log; world logging { import tollgate:policy/log@1.0.0; }",
        world: "tollgate:sdk-log/logging",
        generate_all,
    });
}
