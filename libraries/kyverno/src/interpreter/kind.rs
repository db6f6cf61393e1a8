//! Which rules are for a request's kind. That is settled before any more of a rule is read.

use tollgate_cel::Value;
use tollgate_json::same_bytes;
use tollgate_kubernetes::wildcard;

use super::cluster::Cluster;
use super::error::{Result, fault};
use super::json::Json;
use crate::document::{KindSelector, Match};

/// The kind of a request, as a rule names it.
pub struct Kind<'a> {
    /// The group, the version, the kind and the subresource.
    parts: [&'a str; 4],
    /// A rule for Pods is for their debug containers too.
    is_debugging: bool,
    bits: u64,
}

impl<'a> Kind<'a> {
    pub fn of(cluster: &Cluster<'a>, envelope: Value<'a>) -> Self {
        let sub_resource = envelope.at("subResource").text();
        let names = envelope.at("resource");
        let [group, version, resource] =
            ["group", "version", "resource"].map(|it| names.at(it).text());
        let parent = if sub_resource.is_empty() { None } else { cluster.kind(group, resource) };
        let kind = parent.unwrap_or(envelope.at("kind").at("kind").text());
        Self {
            parts: [group, version, kind, sub_resource],
            is_debugging: (sub_resource, group, resource) == ("ephemeralcontainers", "", "pods"),
            bits: bits(kind),
        }
    }

    /// `selector` is the text of a [`crate::document::KindSelector`].
    pub fn is(&self, selector: &str) -> bool {
        if self.is_named_alone(selector.as_bytes()) {
            return true;
        }
        let pairs = selector.split('/').zip(self.parts);
        pairs
            .take(if self.is_debugging { 3 } else { 4 })
            .all(|(pattern, part)| wildcard::matches(pattern, part))
    }

    /// Whether the selector has this kind's name and nothing else, as most do.
    fn is_named_alone(&self, selector: &[u8]) -> bool {
        let [_, _, kind, sub_resource] = self.parts;
        let [b'*', b'/', b'*', b'/', name @ .., b'/'] = selector else { return false };
        sub_resource.is_empty() && same_bytes(name, kind.as_bytes())
    }

    /// Whether the selector that [`filter`] gave these bytes for has all four parts of it.
    pub fn is_filtered(&self, filter: &[u8]) -> Result<bool> {
        let Some((listed, selector)) = filter.split_first_chunk() else { return Ok(false) };
        if u64::from_le_bytes(*listed) & self.bits != self.bits {
            return Ok(false);
        }
        let mut pairs = str::from_utf8(selector).map_err(fault)?.split('/').zip(self.parts);
        Ok(pairs.all(|(pattern, part)| wildcard::matches(pattern, part)))
    }

    pub fn is_namespace(&self) -> bool {
        self.parts[..3] == ["", "v1", "Namespace"]
    }

    /// Whether it is among the kinds that [`list`] gave these bytes for.
    pub fn is_among(&self, kinds: &[u8]) -> Result<bool> {
        let Some((listed, selectors)) = kinds.split_first_chunk() else { return Ok(true) };
        if u64::from_le_bytes(*listed) & self.bits != self.bits {
            return Ok(false);
        }
        for selector in selectors.split(|byte| *byte == b'\n') {
            if self.is_named_alone(selector) || self.is(str::from_utf8(selector).map_err(fault)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The kinds that a block can match: the bits of their names, and then a line for each. A block
/// that takes any kind gives nothing.
pub fn list(block: &Match) -> Vec<u8> {
    if block.takes_any_kind() {
        return Vec::new();
    }
    let bits = block.kinds().map(bits_of);
    let lines = Vec::from_iter(block.kinds().map(|selector| selector.as_str())).join("\n");
    [&bits.fold(0, |all, bit| all | bit).to_le_bytes(), lines.as_bytes()].concat()
}

/// The same for one selector.
pub fn filter(selector: &KindSelector) -> Vec<u8> {
    [&bits_of(selector).to_le_bytes(), selector.as_str().as_bytes()].concat()
}

fn bits_of(selector: &KindSelector) -> u64 {
    let name = selector.parts()[2];
    if wildcard::has_any(name) { u64::MAX } else { bits(name) }
}

/// A Bloom filter's bits for a name, by which a request passes over most rules for other kinds in
/// one step.
fn bits(name: &str) -> u64 {
    let fnv = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.bytes().fold(0x811c_9dc5, fnv);
    1 << (hash >> 26) | 1 << (hash >> 20 & 63) | 1 << (hash >> 14 & 63)
}

#[cfg(test)]
mod tests {
    use super::bits;
    use crate::document::autogen;

    #[test]
    fn the_bits_alone_tell_a_pod_from_autogens_workloads() {
        let workloads = autogen::workloads().fold(0, |all, workload| all | bits(workload.kind));
        assert_ne!(workloads & bits("Pod"), bits("Pod"));
    }
}
