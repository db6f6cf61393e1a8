//! This module translates a policy whose rules are CEL: a ValidatingPolicy, a MutatingPolicy or an
//! ImageValidatingPolicy. The last becomes two Policies, of which one pins images to their digests.

use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_kyverno::document::{
    self, CelPolicySpec, Document, ImageValidation, ValidationAction,
};

use super::kinds::Registration;
use super::workloads::Workloads;
use super::{Library, PIN_ORDER, refused, remove_blanks};
use crate::admission::matching::Matching;
use crate::translated::not_admission;
use crate::{Input, Part, Reason, Translated, unsupported};

/// The fields of the spec that are the rule's `cel`. Pinning needs only the first two.
const SECTIONS: [&str; 6] = [
    "matchConditions",
    "variables",
    "validations",
    "auditAnnotations",
    "mutations",
    "failurePolicy",
];

struct Translation<'a> {
    input: &'a Input,
    library: &'a Library<'a>,
    matching: Matching,
    workloads: Workloads<'a>,
    exceptions: Vec<Value>,
}

pub fn translate(input: &Input, library: &Library) -> Result<Part, Reason> {
    check_mode(input)?;
    let (spec, images) = read(input)?;
    let mutates = input.kind().ends_with("MutatingPolicy");
    check(&spec, mutates)?;
    let constraints = json::typed(&spec.match_constraints)
        .or_else(|why| unsupported(format!("spec.matchConstraints: {why}")))?;
    let translation = Translation {
        input,
        library,
        matching: Matching::of(constraints, None, mutates, &library.resources)?,
        workloads: Workloads::of(&spec, &library.resources),
        exceptions: library.exceptions.to(input, library.tenant_of(input)).settings,
    };

    let mode = mode(&spec.validation_actions);
    let mut cel = translation.sections(&SECTIONS);
    if spec.evaluation.use_server_side_apply {
        cel["useServerSideApply"] = true.into();
    }
    if images.is_some() {
        cel["imageValidation"] = translation.sections(&ImageValidation::FIELDS);
    }
    let fields = json!({
        "phase": mutates.then_some("mutate"),
        "mode": mode,
        "failurePolicy": spec.failure_policy,
        "audit": (spec.evaluation.background.enabled == Some(false) && !mutates).then_some(false),
    });
    let mut first = translation.policy(input.name(), fields, cel);
    first.findings.clone_from(&translation.workloads.findings);
    let mut policies = vec![first];

    if images.is_some_and(|it| it.pins()) {
        // Kyverno pins under every action. Only a policy that denies may block a request for it.
        let failure_policy = mode.map_or(json!(spec.failure_policy), |_| "Ignore".into());
        let mut cel = translation.sections(&SECTIONS[..2]);
        cel["imageValidation"] = translation.sections(&["matchImageReferences"]);
        let fields =
            json!({"phase": "mutate", "order": PIN_ORDER, "failurePolicy": failure_policy});
        policies.push(translation.policy(&format!("{}-pin", input.name()), fields, cel));
    }
    if spec.evaluation.mutate_existing.enabled == Some(true) {
        return Ok(Part::Partly(policies, not_admission("mutateExisting is a controller's work")));
    }
    Ok(Part::Policies(policies))
}

impl Translation<'_> {
    /// These fields of the spec, as they were written.
    fn sections(&self, fields: &[&str]) -> Value {
        let spec = &self.input.value["spec"];
        let mut sections = fields.iter().map(|field| (*field, spec[field].clone())).collect();
        remove_blanks(&mut sections);
        sections
    }

    /// `spec` has what is the Policy's own, and gains what it matches and its settings.
    fn policy(&self, name: &str, mut spec: Value, cel: Value) -> Translated {
        let Self { matching, workloads, .. } = self;
        let mut sent = Registration::new(&self.library.resources);
        sent.rules.extend(matching.rules.iter().map(|rule| json!(rule)));
        workloads.register_built_in(&mut sent);
        // Kyverno only validates custom workloads.
        let custom = (spec["phase"] != "mutate").then(|| workloads.register_custom(&mut sent));
        let kind = if workloads.has_autogen { "/*/Pod/" } else { "*/*/*/*" };
        let conditions = if workloads.has_autogen { &[] } else { &matching.conditions[..] };
        spec["namespaceSelector"] = json!(matching.namespace_selector);
        spec["objectSelector"] = json!(matching.object_selector);
        spec["matchConditions"] = json!(conditions);
        spec["settings"] = json!({
            "autogen": workloads.built_in,
            "customAutogen": custom,
            "rules": [{"match": {"resources": {"kinds": [kind]}}, "cel": cel}],
            "exceptions": self.exceptions,
        });
        self.library.policy(name, self.input, spec, sent)
    }
}

/// This comes first, since a policy in another mode lacks what one for admission must have.
fn check_mode(input: &Input) -> Result<(), Reason> {
    let what = match input.text("/spec/evaluation/mode") {
        Some("Envoy") => "an Envoy policy, which authorizes a proxy's requests",
        Some("HTTP") => "an HTTP policy, which authorizes a server's requests",
        Some("JSON") => "a JSON policy, which judges JSON payloads",
        _ => return Ok(()),
    };
    Err(not_admission(&format!("it is {what} and is not for admission")))
}

/// The spec, and apart from it the sections that only an ImageValidatingPolicy has.
fn read(input: &Input) -> Result<(CelPolicySpec, Option<ImageValidation>), Reason> {
    let mut whole = input.value.clone();
    let mut images = None;
    if input.kind().ends_with("ImageValidatingPolicy")
        && let Some(spec) = whole.get_mut("spec").and_then(Value::as_object_mut)
    {
        let taken = ImageValidation::FIELDS.map(|it| (it, spec.remove(it).unwrap_or_default()));
        let sections = document::read(&Value::from_iter(taken))
            .and_then(|sections: ImageValidation| sections.check().map(|()| sections));
        images = Some(sections.map_err(|refusal| refused(refusal.below("spec")))?);
    }
    let whole: Document<CelPolicySpec> = document::read(&whole).map_err(refused)?;
    Ok((whole.spec, images))
}

fn check(spec: &CelPolicySpec, mutates: bool) -> Result<(), Reason> {
    if spec.target_match_constraints.is_some() {
        let why = "targetMatchConstraints is for existing objects, a controller's work";
        return Err(not_admission(why));
    } else if spec.evaluation.admission.enabled == Some(false) {
        let why = "with admission not enabled it acts on existing objects, a controller's work";
        return Err(not_admission(why));
    }
    let misplaced = [
        ("validations", mutates && !spec.validations.is_empty()),
        ("validationActions", mutates && !spec.validation_actions.is_empty()),
        ("mutations", !mutates && !spec.mutations.is_empty()),
        ("evaluation.useServerSideApply", !mutates && spec.evaluation.use_server_side_apply),
    ];
    match misplaced.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
        Some((field, _)) => unsupported(format!("spec.{field} is not a field of this kind")),
        None => Ok(()),
    }
}

/// None is to enforce.
fn mode(actions: &[ValidationAction]) -> Option<&'static str> {
    if actions.is_empty() || actions.contains(&ValidationAction::Deny) {
        None
    } else if actions.contains(&ValidationAction::Warn) {
        Some("warn")
    } else {
        Some("audit")
    }
}
