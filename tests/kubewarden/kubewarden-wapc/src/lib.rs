//! A waPC policy, written as Kubewarden's users write theirs.

#[path = "../../script.rs"]
mod script;

use kubewarden_policy_sdk as sdk;
use sdk::wapc_guest::{CallResult, host_call, register_function};

use crate::script::{Script, Step};

impl sdk::settings::Validatable for Script {
    fn validate(&self) -> Result<(), String> {
        self.invalid.clone().map_or(Ok(()), Err)
    }
}

// SAFETY: nothing else in the module has this name.
#[unsafe(no_mangle)]
pub extern "C" fn wapc_init() {
    register_function("validate", validate);
    register_function("validate_settings", sdk::validate_settings::<Script>);
    register_function("protocol_version", sdk::protocol_version_guest);
}

fn validate(payload: &[u8]) -> CallResult {
    let sdk::request::ValidationRequest { settings, request } =
        sdk::request::ValidationRequest::<Script>::new(payload)?;
    let log = slog::Logger::root(sdk::logging::KubewardenDrain::new(), slog::o!());
    slog::info!(log, "judging"; "name" => &request.name);
    let host = |namespace: &str, operation: &str, payload: &[u8]| {
        host_call("kubewarden", namespace, operation, payload).map_err(|error| error.to_string())
    };
    match settings.run(request.object, host) {
        Step::Accept => sdk::accept_request(),
        Step::Mutate(object) => sdk::mutate_request(object),
        Step::Garbage => Ok(b"{}".to_vec()),
        Step::Reject(message) => {
            let annotations = [("why".to_owned(), "scripted".to_owned())].into();
            sdk::reject_request(Some(message), None, Some(annotations), Some(vec!["mind".into()]))
        }
    }
}
