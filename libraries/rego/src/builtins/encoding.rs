//! Base64, as Go reads it.

use base64::Engine;
use base64::alphabet::Alphabet;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

/// Go passes over line breaks, and over bits that are left at the end.
pub fn decode(text: &str, alphabet: &Alphabet) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(alphabet, config).decode(text.replace(['\r', '\n'], "")).ok()
}

/// The URL form may leave out its padding.
pub fn padded(text: &str) -> String {
    let missing = if text.ends_with('=') { 0 } else { text.len().wrapping_neg() % 4 };
    text.to_owned() + &"=".repeat(missing)
}

/// Go's strings may hold any bytes. Here each byte that is not UTF-8 becomes U+FFFD, as it does
/// when Go counts, matches or marshals the string.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}
