//! This module holds what the Kubewarden and Rego ABIs share: bounds-checked access to linear
//! memory, and the request as one JSON document.

use std::ops::Range;

use tollgate_api::json::{self, Cursor};
use tollgate_api::review::{Fault, Request, Verdict};
use wasmtime::{Caller, Extern, Memory, format_err};

/// The most bytes that a core module may hand over at once. The API server stores objects of up to
/// 1.5 MiB.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

pub fn memory<T>(caller: &mut Caller<'_, T>) -> wasmtime::Result<Memory> {
    let export = caller.get_export("memory").and_then(Extern::into_memory);
    export.ok_or_else(|| format_err!("it exports no memory"))
}

pub fn slice(memory: &[u8], address: u32, length: u32) -> Result<&[u8], Fault> {
    if length as usize > MAX_REPLY_BYTES {
        return Err(too_long(MAX_REPLY_BYTES));
    }
    memory.get(range(address, length as usize)).ok_or_else(out_of_bounds)
}

/// Text that ends in NUL.
pub fn terminated(memory: &[u8], address: u32, limit: usize) -> Result<&[u8], Fault> {
    let rest = memory.get(address as usize..).ok_or_else(out_of_bounds)?;
    let text = std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(limit)]);
    text.map(std::ffi::CStr::to_bytes).map_err(|_| too_long(limit))
}

pub fn write(memory: &mut [u8], address: u32, bytes: &[u8]) -> Result<(), Fault> {
    let target = memory.get_mut(range(address, bytes.len())).ok_or_else(out_of_bounds)?;
    target.copy_from_slice(bytes);
    Ok(())
}

fn range(address: u32, length: usize) -> Range<usize> {
    address as usize..address as usize + length
}

fn out_of_bounds() -> Fault {
    Fault::Trap("it named an address outside its memory".into())
}

fn too_long(limit: usize) -> Fault {
    Fault::Output(format!("it is over {} MiB", limit >> 20))
}

/// Whether the null members of a request are sent to the guest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// Nulls stay, as the API server sends them.
    Kept,
    /// Nulls are left out, as in Kubewarden, whose SDK cannot read them.
    Dropped,
}

/// `{"KEY": REQUEST, "KEY": SETTINGS}`, the settings being optional.
pub fn input(
    (key, request): (&str, &Request),
    nulls: Nulls,
    settings: Option<(&str, &[u8])>,
) -> Vec<u8> {
    let mut out = Vec::with_capacity(request.size() + 256);
    out.push(b'{');
    if let Some((key, settings)) = settings {
        out.extend(json::bytes(&key));
        out.push(b':');
        out.extend_from_slice(settings);
        out.push(b',');
    }
    out.extend(json::bytes(&key));
    out.push(b':');
    let mut separator = b'{';
    let mut member = |key: &[u8], value: &[u8]| {
        if nulls == Nulls::Kept || value != b"null" {
            out.push(std::mem::replace(&mut separator, b','));
            [key, b":", value].into_iter().for_each(|piece| out.extend_from_slice(piece));
        }
    };
    Cursor::new(&request.envelope)
        .members(|key, cursor| cursor.value().map(|value| member(key.raw, value)))
        .expect("the envelope has been scanned before");
    member(br#""object""#, request.object.as_deref().unwrap_or(b"null"));
    member(br#""oldObject""#, request.old_object.as_deref().unwrap_or(b"null"));
    out.extend_from_slice(b"}}");
    out
}

/// The denial for a validator that returns a patch. Allowing the request would admit the object
/// without the change that the policy wanted.
pub fn unpermitted_change() -> Verdict {
    let message = "the policy wants to change the object, and may not without `phase: mutate`";
    Verdict { message: Some(message.into()), ..Default::default() }
}

/// The input of a raw policy, for which the request's object is the whole request.
pub fn raw_input(request: &Request, settings: Option<&[u8]>) -> Vec<u8> {
    let settings = settings.map(|json| [br#","settings":"#, json].concat()).unwrap_or_default();
    [br#"{"request":"#, request.object.as_deref().unwrap_or(b"null"), &settings, b"}"].concat()
}
