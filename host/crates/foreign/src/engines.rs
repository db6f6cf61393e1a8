//! The list of engines, and the questions that are put to all of them.

use tollgate_api::config::{Phase, PolicySpec};
use tollgate_api::document::{self, DocumentError};

use crate::admission::AdmissionPolicies;
use crate::engine::Engine;
use crate::gatekeeper::Gatekeeper;
use crate::input::Input;
use crate::kubewarden::Kubewarden;
use crate::kyverno::Kyverno;
use crate::suite::Suites;

/// A document belongs to the first that knows it.
pub(crate) const ENGINES: [&dyn Engine; 4] =
    [&AdmissionPolicies, &Kyverno, &Kubewarden, &Gatekeeper];

/// Every document of a file. A list gives its items.
pub fn read(file: &[u8]) -> Result<Vec<Input>, DocumentError> {
    let mut inputs = Vec::new();
    for (line, value) in document::values(file)? {
        match ENGINES.iter().find_map(|engine| engine.unpack(&value)) {
            Some(entries) => inputs.extend(
                entries.into_iter().map(|it| Input { is_unpacked: true, ..Input::new(line, it) }),
            ),
            None => inputs.extend(Input::new(line, value).flattened()),
        }
    }
    Ok(inputs)
}

/// Whether the document becomes Policies, as opposed to being read by others' translations.
pub fn is_a_policy(input: &Input) -> bool {
    ENGINES.iter().any(|engine| engine.is_a_policy(input))
}

/// Whether `tollgate import` wrote the spec. `abi` is that of its module.
pub fn is_imported(spec: &PolicySpec, abi: &str) -> bool {
    ENGINES.iter().any(|engine| engine.is_imported(spec, abi))
}

/// Whether the spec is that of a mutator which its own engine would not reinvoke.
pub fn runs_once(spec: &PolicySpec) -> bool {
    spec.phase == Phase::Mutate && ENGINES.iter().any(|engine| engine.runs_once(spec))
}

/// Whether a file, however broken, shows a trace of any engine's exceptions.
pub fn may_hold_exceptions(file: &[u8]) -> bool {
    let text = String::from_utf8_lossy(file);
    ENGINES.iter().flat_map(|engine| engine.exception_traces()).any(|trace| text.contains(trace))
}

/// Each engine's test format.
pub fn suites() -> impl Iterator<Item = &'static dyn Suites> {
    ENGINES.into_iter().filter_map(|engine| engine.suites())
}

/// If the document is a test, the files that hold its objects and not its policies.
pub fn fixtures(input: &Input) -> Vec<&str> {
    let format = suites().find(|format| format.is_test(input.api_version(), input.kind()));
    format.map(|format| format.fixtures(input)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_kubewardens_file_are_taken_apart() {
        let file = b"kind: List\nitems: [{kind: A}, {kind: B}]\n---\np: {module: a.wasm}";
        let inputs = read(file).unwrap();
        let found: Vec<_> = inputs.iter().map(|it| (it.title(), is_a_policy(it))).collect();
        let expected = [("A", false), ("B", false), ("kubewarden p", true)];
        assert_eq!(found, expected.map(|(title, is_policy)| (title.to_owned(), is_policy)));
    }

    #[test]
    fn a_file_that_a_test_also_names_as_a_policy_is_no_fixture() {
        let file = b"apiVersion: cli.kyverno.io/v1alpha1\nkind: Test\n\
            policies: [both.yaml]\nresources: [both.yaml, pod.yaml]\nvariables: values.yaml";
        assert_eq!(fixtures(&read(file).unwrap()[0]), ["pod.yaml", "values.yaml"]);
    }
}
