//! The standard policies, which `make build` puts in the binary.

const MODULES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error(
        "this binary was built without the standard policies; \
         build it with `make build` or `make install`, or name a .wasm file"
    )]
    All,
    #[error("there is no such standard policy; there are {}", names().join(", "))]
    Name,
}

fn names() -> Vec<&'static str> {
    MODULES.iter().map(|(name, _)| *name).collect()
}

pub fn get(name: &str) -> Result<&'static [u8], Missing> {
    let found = MODULES.iter().find(|(embedded, _)| *embedded == name);
    let missing = if names().is_empty() { Missing::All } else { Missing::Name };
    found.map(|(_, wasm)| *wasm).ok_or(missing)
}
