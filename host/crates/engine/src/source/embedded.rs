//! `Standard` holds the standard policies, which `std:NAME` names.
//!
//! The binary holds their bytes and hands them in, so a change to one rebuilds no library crate.

/// Each module with its name.
#[derive(Clone, Copy)]
pub struct Standard(pub &'static [(&'static str, &'static [u8])]);

#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error(
        "this binary was built without the standard policies, as Rust's Wasm target was missing; \
         run `rustup target add wasm32-unknown-unknown` and install it again, or name a .wasm file"
    )]
    All,
    #[error("there is no such standard policy; there are {}", .0.join(", "))]
    Name(Vec<&'static str>),
}

impl Standard {
    pub fn get(self, name: &str) -> Result<&'static [u8], Missing> {
        match self.0.iter().find(|(embedded, _)| *embedded == name) {
            Some((_, wasm)) => Ok(wasm),
            None if self.0.is_empty() => Err(Missing::All),
            None => Err(Missing::Name(self.0.iter().map(|(name, _)| *name).collect())),
        }
    }
}
