//! Rego's rarer builtins, for a policy that interprets Rego.
//!
//! They run in a module of Tollgate's own, within the caller's time and memory. A policy with a
//! prepare step must state `regoBuiltins` in its needs. A native test has none of them.

/// Calls a builtin. `arguments` is an array in Rego's syntax for values, which is JSON with sets
/// and with keys of any type. So is the result, and None means undefined.
///
/// A builtin that fails, or that Tollgate lacks, ends the evaluation as a fault.
pub fn call(name: &str, arguments: &[u8]) -> Option<Vec<u8>> {
    #[cfg(target_arch = "wasm32")]
    return bindings::tollgate::policy::rego_builtins::call(name, arguments);

    #[cfg(not(target_arch = "wasm32"))]
    panic!("a native test cannot call {name}{}", String::from_utf8_lossy(arguments))
}

/// The nanoseconds since 1970. In Tollgate it stays the same throughout one evaluation.
pub fn now_ns() -> i64 {
    #[cfg(target_arch = "wasm32")]
    return bindings::tollgate::policy::rego_builtins::now();

    #[cfg(not(target_arch = "wasm32"))]
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i64)
}

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-rego;
            world interpreting { import tollgate:policy/rego-builtins@1.0.0; }",
        world: "tollgate:sdk-rego/interpreting",
        generate_all,
    });
}
