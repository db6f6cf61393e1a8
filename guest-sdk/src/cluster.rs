//! What is known of the cluster itself. It needs no grant.

/// The N of the cluster's Kubernetes 1.N. None offline without a snapshot, and in a native test.
///
/// A cluster may be upgraded while a policy serves, so ask in each request.
pub fn minor_version() -> Option<u32> {
    #[cfg(target_arch = "wasm32")]
    return bindings::tollgate::policy::kinds::minor_version();
    #[cfg(not(target_arch = "wasm32"))]
    None
}

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-cluster;
            world versioned { import tollgate:policy/kinds@1.0.0; }",
        world: "tollgate:sdk-cluster/versioned",
        generate_all,
    });
}
