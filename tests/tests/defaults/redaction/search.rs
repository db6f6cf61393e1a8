//! Looks for markers in output, through any layers of base64 and gzip.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use flate2::read::GzDecoder;
use regex::bytes::Regex;

/// Every marker is this and then random letters and digits, so one search finds them all.
pub const PREFIX: &str = "zq7marker";
const MAX_LAYERS: usize = 4;

/// The markers in `bytes`, in lower case. A piece of one counts if it has four random characters.
pub fn markers(bytes: &[u8]) -> Vec<String> {
    let marker = Regex::new(&format!("(?i-u){PREFIX}[a-z0-9]{{4,12}}")).unwrap();
    let base64 = Regex::new("(?-u)[A-Za-z0-9+/]{16,}").unwrap();
    let mut found = Vec::new();
    let mut layer = vec![bytes.to_vec()];
    for _ in 0..MAX_LAYERS {
        let hits = layer.iter().flat_map(|bytes| marker.find_iter(bytes));
        found.extend(hits.map(|hit| String::from_utf8_lossy(hit.as_bytes()).to_lowercase()));
        let runs = layer.iter().flat_map(|bytes| base64.find_iter(bytes));
        let mut runs: Vec<_> = runs.map(|run| run.as_bytes()).collect();
        runs.sort();
        runs.dedup();
        layer = runs.into_iter().flat_map(decodings).collect();
    }
    found.sort();
    found.dedup();
    found
}

/// A run may start with letters that are no part of the base64, so each alignment is tried.
fn decodings(run: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..4).map(|skipped| {
        let rest = &run[skipped..];
        let decoded = BASE64_STANDARD_NO_PAD.decode(&rest[..rest.len() - rest.len() % 4]).unwrap();
        let Some(start) = decoded.windows(2).position(|magic| magic == [0x1f, 0x8b]) else {
            return decoded;
        };
        // The stream may be cut short, and what comes before the cut still counts.
        let mut unzipped = Vec::new();
        GzDecoder::new(&decoded[start..]).read_to_end(&mut unzipped).ok();
        [decoded, unzipped].concat()
    })
}

#[track_caller]
pub fn assert_clean(place: &str, bytes: impl AsRef<[u8]>) {
    let bytes = bytes.as_ref();
    let found = markers(bytes);
    let text = String::from_utf8_lossy(bytes);
    let line = text.lines().find(|line| !markers(line.as_bytes()).is_empty());
    assert!(found.is_empty(), "{place} has {found:?}, as in: {}", line.unwrap_or_default());
}
