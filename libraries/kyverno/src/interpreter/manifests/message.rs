//! The annotation `message` is gzip in base64. What was signed is within: YAML, or a compressed tar
//! archive of YAML files.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::MultiGzDecoder;
use serde_json::Value;
use tollgate_yaml::Duplicates;

/// The API server takes no larger request.
const MAX_BYTES: u64 = 3 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

const TAR_BLOCK: usize = 512;
const TAR_SIZE: std::ops::Range<usize> = 124..136;
const TAR_TYPE: usize = 156;
const TAR_REGULAR_FILE: [u8; 2] = [b'0', 0];

pub fn signed_bytes(encoded: &str) -> Result<Vec<u8>, String> {
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "its message is not base64")?;
    if bytes.starts_with(&GZIP_MAGIC) { decompressed(&bytes) } else { Ok(bytes) }
}

pub fn manifests(signed: &[u8]) -> Result<Vec<Value>, String> {
    if !signed.starts_with(&GZIP_MAGIC) {
        return documents(signed);
    }
    let archive = decompressed(signed)?;
    let files = files(&archive).ok_or("its message has a damaged archive")?;
    // A signed directory may hold templates and other files beside the manifests.
    Ok(files.into_iter().flat_map(documents).flatten().collect())
}

fn decompressed(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    let read = MultiGzDecoder::new(bytes).take(MAX_BYTES + 1).read_to_end(&mut plain);
    if read.map_err(|_| "its message is damaged")? as u64 > MAX_BYTES {
        return Err("its message is over 3 MiB".into());
    }
    Ok(plain)
}

/// The contents of a tar archive's regular files. The `tar` crate would add much to the module.
pub fn files(mut archive: &[u8]) -> Option<Vec<&[u8]>> {
    let mut files = Vec::new();
    while let Some((header, rest)) = archive.split_first_chunk::<TAR_BLOCK>() {
        if header.iter().all(|byte| *byte == 0) {
            break;
        }
        let digits = str::from_utf8(&header[TAR_SIZE]).ok()?.trim_matches([' ', '\0']);
        let contents = rest.get(..usize::from_str_radix(digits, 8).ok()?)?;
        if TAR_REGULAR_FILE.contains(&header[TAR_TYPE]) {
            files.push(contents);
        }
        archive = rest.get(contents.len().next_multiple_of(TAR_BLOCK)..)?;
    }
    Some(files)
}

fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = str::from_utf8(bytes).map_err(|_| "what was signed is not text")?;
    let mut documents = Vec::new();
    let read = tollgate_yaml::read(text, Duplicates::LastWins, |document| {
        let size = document.value.to_string().len();
        documents.push(document.value);
        Some(size)
    });
    // The parser's words could quote a Secret.
    read.map_err(|error| format!("what was signed is not YAML at line {}", error.line))?;
    Ok(documents)
}
