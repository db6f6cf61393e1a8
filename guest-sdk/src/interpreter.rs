//! Binds a standard policy that interprets its settings, such as `std:rego`, to the component
//! interfaces.
//!
//! Such a module both validates and mutates, and reads the request's text itself, which `#[policy]`
//! does not offer. This is for Tollgate's own policies, and may change in any release.

mod coverage;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;

use serde_json::Value;

pub use self::coverage::{Checks, note_failure};
use crate::abi::mutator::exports::tollgate::policy::mutator;
use crate::abi::preparer::exports::tollgate::policy::preparer;
pub use crate::abi::preparer::exports::tollgate::policy::preparer::Preparation;
use crate::abi::settings::exports::tollgate::policy::settings;
use crate::abi::validator::exports::tollgate::policy::validator;
pub use crate::abi::validator::tollgate::policy::types::{Mutation, Request, Verdict};
use crate::{Result, logging};

#[allow(missing_docs, clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-interpreter;
            world interpreting {
                import tollgate:policy/coverage@1.0.0;
                export tollgate:policy/interpreter@1.0.0;
            }",
        world: "tollgate:sdk-interpreter/interpreting",
        with: { "tollgate:policy/types@1.0.0": crate::abi::validator::tollgate::policy::types },
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_judge",
    });
}

/// One request, as an interpreter has read it for all the policies that take turns in an instance.
pub trait Interpreter: Sized + 'static {
    /// Compiles one policy's settings, once at load. `policy` says how the module is used.
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<Preparation>;

    /// The validations and rules in settings that [`Self::prepare`] has taken. It is asked only when
    /// coverage is measured.
    fn checks(settings: &Value) -> Result<Checks>;

    /// Takes a request. An error is the fault of each policy that is to judge it.
    fn open(request: Request) -> Result<Self>;

    /// Judges the request by one policy. The result must not depend on which were judged before,
    /// and nothing that the host answers may be kept, since the next policy has other grants.
    ///
    /// If `prepared` is dropped, the next policy's bytes take the same memory, and fewer pages need
    /// resetting. An interpreter whose values borrow from it leaks it.
    fn judge(&mut self, prepared: Vec<u8>, mutates: bool) -> Result<Mutation>;
}

/// Exports an [`Interpreter`], with metadata from its crate's manifest. Any further arguments are
/// joined as the JSON of more members, each after a comma.
#[macro_export]
macro_rules! export_interpreter {
    ($interpreter:ty $(, $more:expr)*) => {
        const _: () = {
            use $crate::abi;
            use $crate::interpreter::bindings;

            type Exports = $crate::interpreter::Exports<$interpreter>;

            abi::preparer::export_preparer!(Exports with_types_in abi::preparer);
            abi::settings::export_settings!(Exports with_types_in abi::settings);
            abi::validator::export_validator!(Exports with_types_in abi::validator);
            abi::mutator::export_mutator!(Exports with_types_in abi::mutator);
            bindings::export_judge!(Exports with_types_in bindings);

            const ABOUT: &str = concat!(
                r#"{"metadataVersion":1,"name":""#,
                env!("CARGO_PKG_NAME"),
                r#"","version":""#,
                env!("CARGO_PKG_VERSION"),
                r#"","description":""#,
                env!("CARGO_PKG_DESCRIPTION"),
                "\"",
                $($more,)*
                "}"
            );

            #[allow(dead_code, reason = "the host reads the section")]
            #[unsafe(link_section = "tollgate.metadata")]
            static METADATA: [u8; ABOUT.len()] = *ABOUT.as_bytes().first_chunk().unwrap();
        };
    };
}

/// Implements the exported interfaces for `I`.
pub struct Exports<I>(PhantomData<I>);

thread_local! {
    /// What `configure` was given, in an instance that judges once, by one policy.
    static PREPARED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    /// What [`Interpreter::open`] made of the last request.
    static OPENED: RefCell<Option<&'static mut dyn Any>> = const { RefCell::new(None) };
}

/// Ends the prepared bytes with one that says whether coverage is measured.
fn prepare<I: Interpreter>(settings: Vec<u8>, policy: Vec<u8>) -> Result<Preparation> {
    let measured = coverage::is_asked_for(&policy).then(|| settings.clone());
    let mut preparation = I::prepare(settings, policy)?;
    preparation.bytes.push(measured.is_some().into());
    if let Some(settings) = measured {
        let checks = I::checks(&serde_json::from_slice(&settings)?)?;
        preparation.needs = checks.added_to(&preparation.needs)?;
    }
    Ok(preparation)
}

/// Requests are never freed: an instance ends with its request, and the interpreter's values may
/// borrow from them.
fn judge<I: Interpreter>(
    mut prepared: Vec<u8>,
    mutates: bool,
    request: Option<Request>,
) -> Result<Mutation, String> {
    let is_measured = prepared.pop().ok_or("the policy was not prepared")?;
    coverage::IS_MEASURED.set(is_measured == 1);
    OPENED.with_borrow_mut(|opened| {
        if let Some(request) = request {
            logging::report_panics();
            *opened = Some(Box::leak(Box::new(I::open(request))));
        }
        let opened = opened.as_mut().and_then(|opened| opened.downcast_mut::<Result<I>>());
        match opened.ok_or("it was given no request")? {
            Ok(interpreter) => interpreter.judge(prepared, mutates).map_err(|why| why.to_string()),
            Err(why) => Err(why.to_string()),
        }
    })
}

impl<I: Interpreter> bindings::exports::tollgate::policy::interpreter::Guest for Exports<I> {
    fn judge(
        prepared: Vec<u8>,
        mutates: bool,
        request: Option<Request>,
    ) -> Result<Mutation, String> {
        judge::<I>(prepared, mutates, request)
    }
}

impl<I: Interpreter> preparer::Guest for Exports<I> {
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<Preparation, String> {
        logging::report_panics();
        prepare::<I>(settings, policy).map_err(|why| why.to_string())
    }
}

impl<I: Interpreter> settings::Guest for Exports<I> {
    fn configure(prepared: Vec<u8>) -> Result<(), String> {
        PREPARED.set(prepared);
        Ok(())
    }
}

impl<I: Interpreter> validator::Guest for Exports<I> {
    fn validate(request: Request) -> Result<Verdict, String> {
        judge::<I>(PREPARED.take(), false, Some(request)).map(|mutation| mutation.verdict)
    }
}

impl<I: Interpreter> mutator::Guest for Exports<I> {
    fn mutate(request: Request) -> Result<Mutation, String> {
        judge::<I>(PREPARED.take(), true, Some(request))
    }
}
