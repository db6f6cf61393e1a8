//! Panics on every request. The scripted guests do without the SDK, and so without its panic hook.

use tollgate_sdk::prelude::*;

#[policy(validate, workloads)]
fn panicking(_: &Request) -> Result<Verdict> {
    panic!("no way → out")
}
