//! `Host` is what the builtins cannot do inside a sandbox.

/// The clock, the log, and arithmetic on keys. Each method refuses unless it is implemented.
pub trait Host: std::fmt::Debug + Sync {
    /// The nanoseconds since 1970, which stay the same throughout one evaluation.
    fn now_ns(&self) -> i64;

    /// Logs a note of `trace`.
    fn trace(&self, _note: &str) {}

    /// Checks a signature. `algorithms` identify the key's algorithm and the signature's, and
    /// everything is written as in a certificate.
    fn verify(
        &self,
        _algorithms: [&[u8]; 2],
        _key: &[u8],
        _message: &[u8],
        _signature: &[u8],
    ) -> bool {
        false
    }

    /// Signs with an algorithm of JSON Web Signatures, such as `ES256`. The key is a secret and its
    /// point, or the eight numbers of an RSA key.
    fn sign(&self, _algorithm: &str, _key: &[&[u8]], _message: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// Reads a private key for such an algorithm on a curve. Returns its secret and then its point.
    fn key_pair(&self, _algorithm: &str, _der: &[u8]) -> Option<Vec<u8>> {
        None
    }
}
