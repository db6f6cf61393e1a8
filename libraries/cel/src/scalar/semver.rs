//! Semantic versions, with Kubernetes' rules for normalising a loose one such as `v1.02`.

use std::cmp::Ordering;

use semver::{Prerelease, Version};

use crate::Arena;
use crate::error::{Result, invalid};

/// A version without its build metadata, which nothing in CEL can see.
#[derive(Clone, Copy, Debug)]
pub struct Semver<'a> {
    /// Major, minor and patch.
    pub numbers: [u64; 3],
    prerelease: &'a str,
}

impl<'a> Semver<'a> {
    pub fn parse(text: &str, normalize: bool, arena: &'a Arena) -> Result<Self> {
        let version = if normalize { normalized(text)?.parse() } else { text.parse() };
        let Version { major, minor, patch, pre, .. } =
            version.map_err(|error| invalid!("{text:?} is not a semantic version: {error}"))?;
        Ok(Self { numbers: [major, minor, patch], prerelease: arena.alloc_str(&pre) })
    }

    pub fn compare(&self, other: &Semver) -> Ordering {
        let prerelease = |of: &Semver| Prerelease::new(of.prerelease).ok();
        self.numbers.cmp(&other.numbers).then_with(|| prerelease(self).cmp(&prerelease(other)))
    }
}

fn normalized(text: &str) -> Result<String> {
    let parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').collect();
    if parts.len() < 3 && parts.last().is_some_and(|last| last.contains(['+', '-'])) {
        return Err(invalid!("short version cannot contain PreRelease/Build meta data"));
    }
    let mut out = String::new();
    for index in 0..3 {
        let part = parts.get(index).unwrap_or(&"0");
        let bare = part.trim_start_matches('0');
        let needs_zero = !part.is_empty() && !bare.starts_with(|it: char| it.is_ascii_digit());
        out.extend([if index > 0 { "." } else { "" }, if needs_zero { "0" } else { "" }, bare]);
    }
    Ok(out)
}
