//! `Compiler` compiles on every core that the process may use, at a lower priority than requests.

use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::ThreadPoolBuilder;
use wasmtime::{Config, Engine};

use crate::stack::has_lines;

/// A busy core then gives a tenth of its time, so that a fix still loads under full load.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;
const STACK_BYTES: usize = 8 << 20;

/// Extensions that only some servers have, and that policies gain nothing from. Without them, code
/// that was compiled for an image on one machine suits nearly all others of its architecture.
const UNUSED_EXTENSIONS: &[&str] = if cfg!(target_arch = "x86_64") {
    &[
        "has_avx_vnni",
        "has_avx512bitalg",
        "has_avx512dq",
        "has_avx512f",
        "has_avx512vbmi",
        "has_avx512vl",
        "has_avx512vnni",
    ]
} else if cfg!(all(target_arch = "aarch64", target_os = "linux")) {
    &["has_dotprod", "has_fp16", "has_i8mm", "has_lse", "has_pauth"]
} else {
    &[]
};

/// Raise it when the code for a module changes in a way that wasmtime's own hash does not show.
const EDITION: u32 = 2;

pub struct Compiler {
    config: Config,
    /// Differs between versions and settings of wasmtime, and between processors whose code differs.
    pub id: u64,
}

impl Compiler {
    /// `config` is what the sandbox's engine needs its code compiled with.
    pub fn new(mut config: Config) -> wasmtime::Result<Self> {
        for extension in UNUSED_EXTENSIONS {
            // SAFETY: code that does without an extension runs wherever code that uses it would.
            unsafe { config.cranelift_flag_set(extension, "false") };
        }
        let mut hasher = DefaultHasher::new();
        Engine::new(&config)?.precompile_compatibility_hash().hash(&mut hasher);
        EDITION.hash(&mut hasher);
        Ok(Self { config, id: hasher.finish() })
    }

    /// The engine and the threads last for one call, since neither ever frees the compiler's memory.
    pub fn run<T: Send>(
        &self,
        wasm: &[u8],
        compile: impl FnOnce(&Engine, &[u8]) -> wasmtime::Result<T> + Send,
    ) -> wasmtime::Result<T> {
        // The map from code to lines takes much memory, so only a module that has lines gets one.
        let engine = Engine::new(self.config.clone().generate_address_map(has_lines(wasm)))?;
        let threads =
            ThreadPoolBuilder::new().thread_name(|_| "compile".into()).stack_size(STACK_BYTES);
        // Only on Linux does a thread have a priority of its own.
        #[cfg(target_os = "linux")]
        let threads = threads.start_handler(|_| _ = rustix::process::nice(NICENESS));
        // A scope waits for its threads to end, so the next call's threads take over their heaps.
        threads
            .build_scoped(|thread| thread.run(), |pool| pool.install(|| compile(&engine, wasm)))?
    }

    /// An engine that compiles on the calling thread, for a module that has next to no code.
    pub fn serial_engine(&self) -> wasmtime::Result<Engine> {
        Engine::new(self.config.clone().parallel_compilation(false))
    }
}

/// Returns freed memory to the system. glibc would keep the hundred or so MiB that compiling used.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim has no preconditions and is thread-safe.
    unsafe {
        libc::malloc_trim(0);
    }
}
