//! Binds a policy to the component interfaces.
//!
//! Each interface has a world of its own here, because wit-bindgen names its export macros after
//! the interface, and the contract's three worlds all export `settings`. The worlds that a module
//! uses are merged when it becomes a component.

#![allow(missing_docs, clippy::undocumented_unsafe_blocks, reason = "generated bindings")]

use std::any::Any;
use std::cell::Cell;

use self::preparer::exports::tollgate::policy::preparer::Preparation;
use self::validator::tollgate::policy::types;
use crate::roles::{Configure, Converter, Mutator, Preparer, Validator};
use crate::{Request, Result, Verdict, json, logging};

pub mod settings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-settings;
            world configured { export tollgate:policy/settings@1.0.0; }",
        world: "tollgate:sdk-settings/configured",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_settings",
    });
}

pub mod preparer {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-preparer;
            world preparing { export tollgate:policy/preparer@1.0.0; }",
        world: "tollgate:sdk-preparer/preparing",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_preparer",
    });
}

pub mod validator {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-validator;
            world validating { export tollgate:policy/validator@1.0.0; }",
        world: "tollgate:sdk-validator/validating",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_validator",
    });
}

pub mod mutator {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-mutator;
            world mutating { export tollgate:policy/mutator@1.0.0; }",
        world: "tollgate:sdk-mutator/mutating",
        with: { "tollgate:policy/types@1.0.0": crate::abi::validator::tollgate::policy::types },
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_mutator",
    });
}

pub mod converter {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-converter;
            world converting { export tollgate:policy/converter@1.0.0; }",
        world: "tollgate:sdk-converter/converting",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_converter",
    });
}

thread_local! {
    static SETTINGS: Cell<Option<&'static dyn Any>> = const { Cell::new(None) };
}

fn with_settings<P: Configure, T>(
    run: impl FnOnce(&P::Settings) -> Result<T>,
) -> Result<T, String> {
    let settings = SETTINGS.get().and_then(|settings| settings.downcast_ref());
    run(settings.ok_or("the policy was not configured")?).map_err(|error| error.to_string())
}

impl<P: Configure> settings::exports::tollgate::policy::settings::Guest for P {
    fn configure(settings: Vec<u8>) -> Result<(), String> {
        logging::report_panics();
        let settings = P::read(settings).map_err(|e| e.to_string())?;
        P::check(&settings).map_err(|error| error.to_string())?;
        SETTINGS.set(Some(Box::leak(Box::new(settings))));
        Ok(())
    }
}

impl<P: Preparer> preparer::exports::tollgate::policy::preparer::Guest for P {
    fn prepare(settings: Vec<u8>, _policy: Vec<u8>) -> Result<Preparation, String> {
        logging::report_panics();
        let prepared = P::prepare(&settings).map_err(|error| error.to_string())?;
        Ok(Preparation { bytes: prepared.bytes, needs: prepared.needs.to_string().into() })
    }
}

impl<P: Validator> validator::exports::tollgate::policy::validator::Guest for P {
    fn validate(request: types::Request) -> Result<types::Verdict, String> {
        with_settings::<P, _>(|settings| Ok(lower(P::run(&lift(request), settings)?)))
    }
}

impl<P: Mutator> mutator::exports::tollgate::policy::mutator::Guest for P {
    fn mutate(request: types::Request) -> Result<types::Mutation, String> {
        with_settings::<P, _>(|settings| {
            let mut request = lift(request);
            let verdict = P::run(&mut request, settings)?;
            let operations = if verdict.allowed { request.patch() } else { Vec::new() };
            let patch = (!operations.is_empty()).then(|| serde_json::to_vec(&operations));
            // Freeing the trees is wasted work in an instance that ends with this call.
            std::mem::forget(request);
            Ok(types::Mutation { verdict: lower(verdict), patch: patch.transpose()? })
        })
    }
}

impl<P: Converter> converter::exports::tollgate::policy::converter::Guest for P {
    fn convert(object: Vec<u8>, api_version: String) -> Result<Option<Vec<u8>>, String> {
        with_settings::<P, _>(|settings| {
            let converted = P::run(json::tree(&object)?, &api_version, settings)?;
            Ok(converted.as_ref().map(serde_json::to_vec).transpose()?)
        })
    }
}

fn lift(request: types::Request) -> Request {
    Request::new(request.envelope, request.object, request.old_object)
}

fn lower(verdict: Verdict) -> types::Verdict {
    let Verdict { allowed, message, code, warnings, audit_annotations } = verdict;
    types::Verdict { allowed, message, code, warnings, audit_annotations }
}
