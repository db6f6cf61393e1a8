//! Rego's builtins as a core module, which the host runs in the store of the guest that calls them.
//!
//! The host asks [`reserve`] for room, writes its input there, and then runs [`call`] or [`check`].
//! The other side is `host/crates/sandbox/src/guest/builtins`.

#![cfg(target_arch = "wasm32")]

mod host;

use std::cell::RefCell;

// For its allocator, with which a small call needs no more memory than the module starts with.
use tollgate_sdk as _;

thread_local! {
    /// The input of a call, and then its result.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
extern "C" fn reserve(length: usize) -> *mut u8 {
    std::panic::set_hook(Box::new(|panic| host::fail(&format!("a Rego builtin {panic}"))));
    drop(BUFFER.take());
    BUFFER.set(vec![0; length]);
    BUFFER.with_borrow_mut(|buffer| buffer.as_mut_ptr())
}

/// The input is a name and its arguments. Returns the address of the result in the upper half, and
/// its length in the lower half. An empty result is undefined.
#[unsafe(no_mangle)]
extern "C" fn call(name_length: usize, now_ns: i64) -> u64 {
    let input = input();
    let (name, arguments) = input.split_at(name_length);
    let result = tollgate_rego_builtins::call(name, arguments, &host::Imports { now_ns });
    let result = result.unwrap_or_else(|error| host::fail(&error.to_string()));
    BUFFER.set(result.unwrap_or_default().into_bytes());
    BUFFER.with_borrow(|buffer| (buffer.as_ptr() as u64) << 32 | buffer.len() as u64)
}

/// The input has a name on each line. Fails unless all are builtins.
#[unsafe(no_mangle)]
extern "C" fn check() {
    if let Err(error) = tollgate_rego_builtins::check(input().lines()) {
        host::fail(&error.to_string());
    }
}

fn input() -> String {
    String::from_utf8(BUFFER.take())
        .unwrap_or_else(|_| host::fail("it gave a builtin text that is not UTF-8"))
}
