//! The `#[policy]` attribute. Use it through `tollgate-sdk`.

mod expand;
mod options;
mod rules;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

/// Makes a function this crate's policy. The function stays as written, so tests can call it.
///
/// | Phase | Function |
/// |---|---|
/// | `validate` | `fn(&Request) -> Result<Verdict>` |
/// | `mutate` | `fn(&mut Request) -> Result<Verdict>` |
/// | `convert` | `fn(Value, &str) -> Result<Option<Value>>` |
///
/// Each may take `&Settings`, of any `Deserialize` type, as a last argument. After the phase:
///
/// | Option | Meaning |
/// |---|---|
/// | `rule(groups = [..], versions = [..], resources = [..], operations = [..], scope = ..)` | A default rule; repeatable |
/// | `workloads` | Default rules for CREATE and UPDATE of every workload |
/// | `check = function` | `fn(&Settings) -> Result<()>`, which may refuse the settings |
/// | `prepare = function` | `fn(Settings) -> Result<Prepared>`, run once at load. The policy then takes its `&[u8]`. |
/// | `settings_schema = "file.json"` | A JSON Schema, relative to `Cargo.toml` |
/// | `reads = [..]` | The parts of the object that a validator needs, as JSON Pointers |
/// | `reads_pod = [..]`, `reads_containers = [..]` | The same, within any pod template or container |
#[proc_macro_attribute]
pub fn policy(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    // The function is kept on an error too, so that one mistake gives one message.
    let glue = expand::glue(options.into(), item.clone()).unwrap_or_else(|e| e.to_compile_error());
    quote::quote!(#item #glue).into()
}
