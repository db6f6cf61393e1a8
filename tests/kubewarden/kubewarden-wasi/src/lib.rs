//! A WASI command. It calls WASI itself, so that it builds for the target of the other guests.

#[path = "../../script.rs"]
mod script;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::script::{Script, Step};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn call(
        binding: *const u8,
        binding_length: usize,
        namespace: *const u8,
        namespace_length: usize,
        operation: *const u8,
        operation_length: usize,
        payload: *const u8,
        payload_length: usize,
    ) -> u32;
}

// SAFETY: nothing else in the module has this name.
#[unsafe(no_mangle)]
pub extern "C" fn _start() {
    let input: Value = serde_json::from_slice(&read_all()).unwrap();
    let reply = if arguments() == b"policy.wasm\0validate-settings\0" {
        let refusal =
            Script::deserialize(input).map_or_else(|e| Some(e.to_string()), |s| s.invalid);
        json!({"valid": refusal.is_none(), "message": refusal})
    } else {
        write_all(2, format!("judging {}", input["request"]["name"]).as_bytes());
        validate(&input)
    };
    write_all(1, reply.to_string().as_bytes());
    // SAFETY: it takes no pointers.
    unsafe { wasi::proc_exit(0) }
}

fn validate(input: &Value) -> Value {
    let script = Script::deserialize(&input["settings"]).unwrap();
    match script.run(input["request"]["object"].clone(), host) {
        Step::Accept => json!({"accepted": true}),
        Step::Mutate(object) => json!({"accepted": true, "mutated_object": object}),
        Step::Garbage => json!({}),
        Step::Reject(message) => json!({
            "accepted": false, "message": message,
            "audit_annotations": {"why": "scripted"}, "warnings": ["mind"],
        }),
    }
}

fn host(namespace: &str, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
    let [a, b, c, d] = [b"kubewarden", namespace.as_bytes(), operation.as_bytes(), payload];
    // SAFETY: each pointer and length is of a live slice, which the host only reads.
    let status = unsafe {
        call(a.as_ptr(), a.len(), b.as_ptr(), b.len(), c.as_ptr(), c.len(), d.as_ptr(), d.len())
    };
    if status == 0 { Ok(read_all()) } else { Err(String::from_utf8(read_all()).unwrap()) }
}

fn arguments() -> Vec<u8> {
    // SAFETY: both buffers have the sizes that WASI has just asked for.
    unsafe {
        let (count, size) = wasi::args_sizes_get().unwrap();
        let mut pointers = vec![std::ptr::null_mut(); count];
        let mut text = vec![0; size];
        wasi::args_get(pointers.as_mut_ptr(), text.as_mut_ptr()).unwrap();
        text
    }
}

fn read_all() -> Vec<u8> {
    let mut all = Vec::new();
    let mut chunk = [0; 1000];
    loop {
        let buffer = wasi::Iovec { buf: chunk.as_mut_ptr(), buf_len: chunk.len() };
        // SAFETY: the buffer is `chunk`, which nothing else borrows.
        match unsafe { wasi::fd_read(0, &[buffer]) }.unwrap() {
            0 => return all,
            length => all.extend_from_slice(&chunk[..length]),
        }
    }
}

fn write_all(descriptor: u32, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let buffer = wasi::Ciovec { buf: bytes.as_ptr(), buf_len: bytes.len() };
        // SAFETY: the buffer is `bytes`, which WASI only reads.
        bytes = &bytes[unsafe { wasi::fd_write(descriptor, &[buffer]) }.unwrap()..];
    }
}
