//! The functions that the host gives this module.

use tollgate_rego_builtins::Host;

/// Room for a signature by an RSA key of 8,192 bits. The host writes no more.
const MAX_RESULT_BYTES: usize = 1024;

/// An address and a length.
type Span = [usize; 2];
type Operation = unsafe extern "C" fn(*const Span, usize, *mut u8) -> isize;

mod raw {
    use super::Span;

    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        pub safe fn fail(text: *const u8, length: usize) -> !;
        pub safe fn trace(text: *const u8, length: usize);
        pub fn verify(parts: *const Span, count: usize, output: *mut u8) -> isize;
        pub fn sign(parts: *const Span, count: usize, output: *mut u8) -> isize;
        pub fn key_pair(parts: *const Span, count: usize, output: *mut u8) -> isize;
    }
}

/// Ends the caller's evaluation as a fault.
pub fn fail(message: &str) -> ! {
    raw::fail(message.as_ptr(), message.len())
}

#[derive(Debug)]
pub struct Imports {
    pub now_ns: i64,
}

impl Host for Imports {
    fn now_ns(&self) -> i64 {
        self.now_ns
    }

    fn trace(&self, note: &str) {
        raw::trace(note.as_ptr(), note.len());
    }

    fn verify(&self, algorithms: [&[u8]; 2], key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        run(raw::verify, &[message, algorithms[0], algorithms[1], key, signature]).is_some()
    }

    fn sign(&self, algorithm: &str, key: &[&[u8]], message: &[u8]) -> Option<Vec<u8>> {
        run(raw::sign, &[&[message, algorithm.as_bytes()][..], key].concat())
    }

    fn key_pair(&self, algorithm: &str, der: &[u8]) -> Option<Vec<u8>> {
        run(raw::key_pair, &[b"", algorithm.as_bytes(), der])
    }
}

fn run(operation: Operation, parts: &[&[u8]]) -> Option<Vec<u8>> {
    let spans: Vec<Span> = parts.iter().map(|part| [part.as_ptr() as usize, part.len()]).collect();
    let mut output = vec![0; MAX_RESULT_BYTES];
    // SAFETY: the host only reads the parts, and writes no more than `output` has room for.
    let length = unsafe { operation(spans.as_ptr(), spans.len(), output.as_mut_ptr()) };
    output.truncate(length.try_into().ok()?);
    Some(output)
}
