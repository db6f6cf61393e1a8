//! This module refuses a module that could never be linked, before the time is spent to compile
//! it, and says how to build one that can.

use wasm_encoder::{ComponentSectionId, RawSection};
use wasmparser::{Chunk, Parser, Payload};
use wasmtime::component::{Component, Linker};
use wasmtime::{bail, format_err};

use super::{ModuleError, Surface};
use crate::runtime::Sandbox;

const OWN_PACKAGE: &str = "tollgate:policy/";
/// All that a core module's imports may come from, in any of the ABIs.
const CORE_HOSTS: [&str; 5] =
    ["wasi_snapshot_preview1", "wapc", "host", "kubewarden:javy/host", "env"];
const UPGRADE: &str = "it was built for a newer Tollgate; upgrade this one, or build it with this \
                       one's SDK";

pub fn check_component<T: 'static>(
    sandbox: &Sandbox,
    linker: &Linker<T>,
    wasm: &[u8],
) -> Result<(), ModuleError> {
    let surface = Surface::of(wasm)?;
    // The linker itself is asked, so this refuses nothing that would have linked. If even the
    // imports do not compile, compiling the whole will say why.
    if let Ok(imports) = sandbox.compile_stub::<Component>(&imports_alone(wasm)?)
        && let Err(error) = linker.instantiate_pre(&imports)
    {
        let advice = advice_on_imports(&surface.imports);
        return Err(ModuleError::Contract(format_err!("{advice} ({error:#})")));
    }
    check_exports(&surface.exports).map_err(ModuleError::Contract)
}

pub fn check_core_module(surface: &Surface) -> wasmtime::Result<()> {
    if surface.imports.iter().chain(&surface.exports).any(|name| name.starts_with(OWN_PACKAGE)) {
        bail!(
            "it is a core module that has not been wrapped as a component; build it with \
             `tollgate build`, or wrap it with `wasm-tools component new`, adding `--adapt` and \
             WASI's reactor adapter if it was built for wasip1"
        );
    }
    let is_from = |import: &str, host: &str| {
        import.strip_prefix(host).is_some_and(|rest| rest.starts_with('.'))
    };
    let is_offered = |import: &&String| CORE_HOSTS.iter().any(|host| is_from(import, host));
    match surface.imports.iter().find(|import| !is_offered(import)) {
        None => Ok(()),
        Some(import) if is_from(import, "gojs") || import.contains("wbindgen") => bail!(
            "it imports {import}, so it was built to run in JavaScript; build it with \
             `tollgate build`, and not with GOOS=js or wasm-bindgen"
        ),
        Some(import) => bail!(
            "it is a core module that imports {import}, which Tollgate does not offer; write it on \
             one of Tollgate's SDKs and build it with `tollgate build`"
        ),
    }
}

/// A component with the same imports and nothing else. Tools put the imports and their types first.
fn imports_alone(mut wasm: &[u8]) -> Result<Vec<u8>, ModuleError> {
    let mut stub = wasm_encoder::Component::new();
    let whole = wasm;
    let mut parser = Parser::new(0);
    while let Chunk::Parsed { consumed, payload } = parser.parse(wasm, true)? {
        wasm = &wasm[consumed..];
        let (id, range) = match payload {
            Payload::Version { .. } | Payload::CustomSection(_) => continue,
            Payload::ModuleSection { unchecked_range, .. } => {
                wasm = wasm.get(unchecked_range.len()..).unwrap_or_default();
                continue;
            }
            Payload::ComponentTypeSection(it) => (ComponentSectionId::Type, it.range()),
            Payload::ComponentAliasSection(it) => (ComponentSectionId::Alias, it.range()),
            Payload::ComponentImportSection(it) => (ComponentSectionId::Import, it.range()),
            _ => break,
        };
        stub.section(&RawSection { id: id.into(), data: &whole[range] });
    }
    Ok(stub.finish())
}

/// The likeliest fix for a component that imports something that the host lacks.
fn advice_on_imports(imports: &[String]) -> String {
    let find = |test: fn(&str) -> bool| imports.iter().find(|name| test(name));
    if let Some(http) = find(|name| name.starts_with("wasi:http/")) {
        format!(
            "it imports {http}, and a policy has no network; build it with `tollgate build`, or \
             give jco `--disable http fetch-event`, or leave out the library that makes requests"
        )
    } else if let Some(other) = find(|name| !name.starts_with(OWN_PACKAGE) && !is_basic_wasi(name))
    {
        format!(
            "it imports {other}, and Tollgate offers only its own interfaces and those of WASI \
             0.2's command world; build it without that import, or compose it with a component \
             that provides it"
        )
    } else {
        format!("it imports more than this Tollgate offers, so {UPGRADE}")
    }
}

fn is_basic_wasi(import: &str) -> bool {
    let packages = ["cli", "clocks", "filesystem", "io", "random", "sockets"];
    let package = import.strip_prefix("wasi:").and_then(|rest| rest.split('/').next());
    package.is_some_and(|package| packages.contains(&package)) && import.contains("@0.2.")
}

fn check_exports(exports: &[String]) -> wasmtime::Result<()> {
    let own = || exports.iter().filter_map(|name| name.strip_prefix(OWN_PACKAGE)?.split_once('@'));
    let has =
        |wanted| own().any(|(interface, version)| interface == wanted && version.starts_with("1."));
    if !has("settings") {
        match own().find(|(interface, _)| *interface == "settings") {
            Some((_, version)) => {
                bail!("it exports version {version} of the contract, so {UPGRADE}")
            }
            None => bail!(
                "it does not export tollgate:policy/settings, so it is no policy; start one with \
                 `tollgate new`, or build it for a world of Tollgate's WIT"
            ),
        }
    }
    if !["validator", "mutator", "converter"].into_iter().any(has) {
        bail!("it exports no validator, mutator or converter; build it for a world that has one");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tollgate_api::digest::Digest;
    use wasm_encoder::{
        ComponentImportSection, ComponentTypeRef, ComponentTypeSection, ComponentValType,
        InstanceType,
    };

    use super::*;
    use crate::{CodeStore, Module};

    /// A component that imports one function, and whose code could not be compiled.
    fn importing(interface: &str, function: &str) -> Vec<u8> {
        let mut instance = InstanceType::new();
        instance.ty().function().params::<_, ComponentValType>([]).result(None);
        instance.export(function, ComponentTypeRef::Func(0));
        let mut types = ComponentTypeSection::new();
        types.instance(&instance);
        let mut imports = ComponentImportSection::new();
        imports.import(interface, ComponentTypeRef::Instance(0));
        let mut broken = wasm_encoder::Module::new();
        broken.section(&wasm_encoder::StartSection { function_index: 7 });
        let mut component = wasm_encoder::Component::new();
        component.section(&wasm_encoder::ModuleSection(&broken)).section(&types).section(&imports);
        component.finish()
    }

    #[test]
    fn a_component_is_refused_for_its_imports_before_it_is_compiled() {
        let store = CodeStore::Precompiled("/dev/null/unused".into());
        let sandbox = Sandbox::new(store, None).unwrap();
        for (interface, function, advice) in [
            ("wasi:http/outgoing-handler@0.2.3", "handle", "`--disable http fetch-event`"),
            ("wasi:keyvalue/store@0.2.0", "open", "compose it"),
            ("wasi:clocks/monotonic-clock@0.3.0", "now", "compose it"),
            ("example:shop/prices", "get", "compose it"),
            ("tollgate:policy/telepathy@1.0.0", "ask", "newer Tollgate"),
            ("tollgate:policy/log@1.1.0", "shout", "newer Tollgate"),
            ("tollgate:policy/log@2.0.0", "log", "newer Tollgate"),
        ] {
            let wasm = importing(interface, function);
            let error = Module::load(&sandbox, &wasm, Digest::of(&wasm)).err().unwrap().to_string();
            assert!(error.contains(interface) && error.contains(advice), "{error}");
        }
    }

    #[test]
    fn a_component_must_export_settings_and_a_phase_of_version_1() {
        for (exports, advice) in [
            (&["tollgate:policy/settings@1.0.0", "tollgate:policy/mutator@1.0.0"][..], None),
            (&["tollgate:policy/settings@1.2.0", "tollgate:policy/validator@1.2.0"], None),
            (&["tollgate:policy/settings@1.0.0"], Some("no validator")),
            (&["tollgate:policy/settings@2.0.0", "tollgate:policy/validator@2.0.0"], Some("newer")),
            (&["wasi:cli/run@0.2.0"], Some("`tollgate new`")),
        ] {
            let checked = check_exports(&Vec::from_iter(exports.iter().map(|it| it.to_string())));
            assert_advises(checked, advice);
        }
    }

    #[test]
    fn a_core_module_is_told_how_to_become_a_policy() {
        for (import, export, advice) in [
            ("wasi_snapshot_preview1.fd_write", "_start", None),
            ("wapc.__host_call", "__guest_call", None),
            ("env.opa_abort", "opa_eval_ctx_new", None),
            (
                "wasi_snapshot_preview1.fd_write",
                "tollgate:policy/settings@1.0.0#configure",
                Some("--adapt"),
            ),
            ("tollgate:policy/log@1.0.0.log", "_start", Some("wrapped as a component")),
            ("gojs.runtime.wasmExit", "run", Some("GOOS=js")),
            ("__wbindgen_placeholder__.__wbindgen_throw", "validate", Some("wasm-bindgen")),
            ("envoy.log", "_start", Some("imports envoy.log")),
        ] {
            let surface = Surface { imports: vec![import.into()], exports: vec![export.into()] };
            assert_advises(check_core_module(&surface), advice);
        }
    }

    #[track_caller]
    fn assert_advises(checked: wasmtime::Result<()>, advice: Option<&str>) {
        let error = checked.err().map(|error| error.to_string());
        assert_eq!(error.is_some(), advice.is_some(), "{error:?}");
        let error = error.unwrap_or_default();
        assert!(error.contains(advice.unwrap_or_default()), "{error}");
    }
}
