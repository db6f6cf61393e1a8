//! The host's `registry` interface, and what stands for it in a native test.

pub(super) use self::platform::{config, digests, manifest, verify};

#[cfg(target_arch = "wasm32")]
mod platform {
    use self::bindings::tollgate::policy::registry;
    use crate::Result;
    use crate::registry::Check;

    #[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
    mod bindings {
        wit_bindgen::generate!({
            path: "../wit",
            inline: "package tollgate:sdk-registry;
                world reading { import tollgate:policy/registry@1.0.0; }",
            world: "tollgate:sdk-registry/reading",
            generate_all,
        });
    }

    pub fn digests(images: &[&str]) -> Result<Vec<Option<String>>> {
        Ok(registry::digests(&images.iter().copied().map(String::from).collect::<Vec<_>>()))
    }

    pub fn manifest(image: &str) -> Result<Option<Vec<u8>>> {
        Ok(registry::manifest(image))
    }

    pub fn config(image: &str, platform: &str) -> Result<Option<Vec<u8>>> {
        Ok(registry::config(image, platform))
    }

    pub fn verify(checks: &[Check]) -> Result<Vec<Option<Vec<u8>>>> {
        let lower = |check: &Check| -> Result<_> {
            Ok(registry::Check {
                image: check.image.clone(),
                signature_repository: check.signature_repository.clone(),
                trust: serde_json::to_vec(&check.trust)?,
                fresh: check.fresh,
            })
        };
        Ok(registry::verify(&checks.iter().map(lower).collect::<Result<Vec<_>>>()?))
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod platform {
    use crate::Result;
    use crate::registry::Check;

    const ABSENT: &str = "a native test has no registry; give an ImageFixture in a PolicyTest";

    pub fn digests(_: &[&str]) -> Result<Vec<Option<String>>> {
        Err(ABSENT.into())
    }

    pub fn manifest(_: &str) -> Result<Option<Vec<u8>>> {
        Err(ABSENT.into())
    }

    pub fn config(_: &str, _: &str) -> Result<Option<Vec<u8>>> {
        Err(ABSENT.into())
    }

    pub fn verify(_: &[Check]) -> Result<Vec<Option<Vec<u8>>>> {
        Err(ABSENT.into())
    }
}
