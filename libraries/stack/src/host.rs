//! The host's `stack` interface. A native program has no host, so nothing ever asks it for a sample.

pub use self::calls::{is_profiled, is_sample_due, sample};

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod calls {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:sampled; world sampled { import tollgate:policy/stack@1.0.0; }",
        world: "tollgate:sampled/sampled",
        generate_all,
    });

    use self::tollgate::policy::stack;
    pub use self::tollgate::policy::stack::{is_profiled, is_sample_due};
    use crate::Frame;

    pub fn sample(frames: Vec<Frame>) {
        let lower =
            |Frame { rule, source, line }| stack::Frame { function: rule, file: source, line };
        stack::sample(&Vec::from_iter(frames.into_iter().map(lower)));
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod calls {
    pub fn is_profiled() -> bool {
        false
    }

    pub fn is_sample_due() -> bool {
        false
    }

    pub fn sample(_: Vec<crate::Frame>) {}
}
