//! This module compiles on every core that the process may use, at a lower priority than requests.

use rayon::ThreadPoolBuilder;
use wasmtime::{Config, Engine};

/// A busy core then gives a tenth of its time, so that a fix still loads under full load.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;
const STACK_BYTES: usize = 8 << 20;

/// The engine and the threads last for one call, since neither ever frees the compiler's memory.
pub fn run<T: Send>(
    config: &Config,
    compile: impl FnOnce(&Engine) -> wasmtime::Result<T> + Send,
) -> wasmtime::Result<T> {
    let engine = Engine::new(config)?;
    let threads =
        ThreadPoolBuilder::new().thread_name(|_| "compile".into()).stack_size(STACK_BYTES);
    // Only on Linux does a thread have a priority of its own.
    #[cfg(target_os = "linux")]
    let threads = threads.start_handler(|_| _ = rustix::process::nice(NICENESS));
    threads.build()?.install(|| compile(&engine))
}
