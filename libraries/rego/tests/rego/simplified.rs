//! What is worked out at load, and what policies share, must change no verdict.

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tollgate_rego::admission::{self, Prepared, Request, Session};
use tollgate_rego::{Error, Version};

use crate::support::{Cluster, judge, opa, opa_eval, seeds};

/// In these, `$t` is a term, `$k` a key, `$c` a condition and `#` a new variable's number.
const TERMS: &[&str] = &[
    "$k",
    "$k",
    "$v",
    "$v",
    "$v[$k]",
    "input.parameters[$k]",
    "input.parameters.a",
    "input.parameters[$k][$k]",
    "input.review.object[$k]",
    "input.review.object[$k][$k]",
    "object.get(object.get(input, \"parameters\", {}), $k, $t)",
    "object.get(input.review.object, $k, $t)",
    "[$t, $t]",
    "{\"a\": $t}",
    "count($v)",
    "sprintf(\"%v %v\", [$t, input.parameters[$k]])",
    "[y# | y# := input.parameters[$k][_]; y# != $t]",
    "{k# | input.review.object[$k][k#]}",
    "$f($t)",
];
const CONDITIONS: &[&str] = &[
    "same($t) == same($t)",
    "same($t) != $t",
    "$v == $k",
    "$v",
    "not $v[$k]",
    "not $f($t)",
    "not input.parameters[$k]",
    "input.parameters[$k][_] == $v",
    "input.review.object[$k][_] == $t",
    "is_string($t)",
    "[_, z#] := same($t); z# != $t",
    "every e# in same($t) { e# != same($t) }",
    "x := $t",
    "x := input.parameters[$k][_]",
    "x := [$k, $k][_]",
    "x := input.review.object[$k][_]",
];
const KEYS: [&str; 3] = ["a", "b", "c"];
const FUNCTIONS: usize = 4;

struct Generator {
    rng: Rng,
    /// The variables that are bound here.
    bound: Vec<String>,
    /// How many functions have been written, and so may be called.
    functions: usize,
    variables: usize,
}

impl Generator {
    fn filled(&mut self, form: &str, depth: usize) -> String {
        self.variables += 1;
        let form = form.replace('#', &self.variables.to_string());
        let mut pieces = form.split('$');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (sort, rest) = piece.split_at(1);
            text += &match sort {
                "k" => format!("{:?}", self.rng.choice(KEYS).unwrap()),
                "v" => self.rng.choice(&self.bound).unwrap().clone(),
                "f" if self.functions == 0 => "same".into(),
                "f" => format!("f{}", self.rng.usize(..self.functions)),
                _ => {
                    let forms = if depth == 0 { &TERMS[..10] } else { TERMS };
                    let form = self.rng.choice(forms).unwrap();
                    // The type checker cannot see through this, and the simplifier can.
                    format!(
                        "object.get({{\"t\": {}}}, \"t\", 0)",
                        self.filled(form, depth.saturating_sub(1))
                    )
                }
            };
            text += rest;
        }
        text
    }

    /// Conditions in which `variable` is bound, and then a term.
    fn body_and_term(&mut self, variable: &str) -> (String, String) {
        self.bound = vec![variable.into()];
        let mut body = String::from("true");
        for _ in 0..self.rng.usize(..3) {
            let form = self.rng.choice(CONDITIONS).unwrap();
            let condition = self.filled(form, 1);
            match condition.strip_prefix("x := ") {
                Some(value) => {
                    let name = format!("x{}", self.variables);
                    body += &format!("; {name} := {value}");
                    self.bound.push(name);
                }
                None => body += &format!("; {condition}"),
            }
        }
        (body, self.filled("$t", 2))
    }

    /// One that the type checker takes, which `p == "a"; p[0]` is not.
    fn module(&mut self) -> String {
        loop {
            let module = self.any_module();
            let refusal = admission::prepare(&json!({"source": module}).to_string(), "{}").err();
            let is_mistyped = |why: Error| why.to_string().contains(" type");
            if !refusal.is_some_and(is_mistyped) {
                return module;
            }
        }
    }

    fn any_module(&mut self) -> String {
        let mut module =
            String::from("package t\nsame(x) := object.get([{\"x\": x}][0], \"x\", 0)\n");
        for index in 0..FUNCTIONS {
            self.functions = index;
            let (body, value) = self.body_and_term("p");
            let (other_body, other) = self.body_and_term("p");
            module += &match self.rng.u8(..4) {
                0 => format!("f{index}(p) if {{ {body} }}\nf{index}(p) if {{ {other_body} }}\n"),
                1 => format!(
                    "f{index}(p) := {value} if {{ {body} }} else := {other} if {{ {other_body} }}\n"
                ),
                2 => format!(
                    "default f{index}(_) := \"b\"\nf{index}(p) := {value} if {{ {body} }}\n"
                ),
                _ => format!("f{index}(\"a\") := \"c\"\nf{index}(p) := {value} if {{ {body} }}\n"),
            };
        }
        self.functions = FUNCTIONS;
        for field in ["field", "field", "\"b\""] {
            let (body, value) = self.body_and_term("p");
            module += &format!(
                "found contains {{\"field\": {field}, \"value\": {value}}} if {{ p := input.review.object[field]; {body} }}\n"
            );
        }
        for field in ["\"a\"", "\"b\""] {
            let (body, value) = self.body_and_term("p");
            module += &format!(
                "violation contains {{\"msg\": sprintf(\"%v\", [[{value}]])}} if {{ found[{{\"field\": {field}, \"value\": p}}]; {body} }}\n"
            );
        }
        let (body, value) = self.body_and_term("p");
        module
            + &format!(
                "violation contains {{\"msg\": sprintf(\"%v\", [[{value}]])}} if {{ p := input.parameters[\"a\"][_]; {body} }}\n"
            )
    }

    fn value(&mut self, levels: usize) -> Json {
        match self.rng.u8(..if levels == 0 { 4 } else { 12 }) {
            0 => self.rng.bool().into(),
            1..4 => self.rng.choice(KEYS).into(),
            4..8 => (0..self.rng.u8(..4)).map(|_| self.value(levels - 1)).collect(),
            _ => self.object(levels - 1),
        }
    }

    fn object(&mut self, levels: usize) -> Json {
        let mut member = |key| (self.rng.u8(..5) > 0).then(|| (key, self.value(levels)));
        KEYS.into_iter().filter_map(&mut member).collect()
    }
}

fn prepare(source: &str, parameters: &Json) -> Prepared {
    let settings = json!({"source": source, "parameters": parameters});
    admission::prepare(&settings.to_string(), "{}").unwrap_or_else(|why| panic!("{why}\n{source}"))
}

fn messages(prepared: &Prepared, object: &Json) -> Result<Vec<String>, Error> {
    Ok(judge(prepared, &json!({"object": object}), &Cluster::default())?.violations)
}

/// A `with` anywhere keeps a program from being simplified, and its object from being cut.
const WITH: &str = "violation contains 1 if { false with input.unused as 1 }\n";

#[test]
fn a_simplified_program_gives_the_messages_of_the_plain_one() {
    let opa = opa();
    let mut denied = 0;
    let mut conflicts = 0;
    let mut spared = 0;
    let rounds = 100 * seeds();
    for seed in 0..rounds {
        let rng = Rng::with_seed(seed as u64);
        let mut generator = Generator { rng, bound: Vec::new(), functions: 0, variables: 0 };
        let source = generator.module();
        let parameters = generator.object(2);
        let simplified = prepare(&source, &parameters);
        let plain = prepare(&(source.clone() + WITH), &parameters);
        for _ in 0..5 {
            let object = generator.object(2);
            let case = format!("{source}\nparameters {parameters}\nobject {object}");
            match (messages(&simplified, &object), messages(&plain, &object)) {
                // The conflict must be in a member of `found` that no rule wants.
                (Ok(ours), Err(Error::Conflict(_))) => {
                    spared += 1;
                    if let Some(opa) = opa.as_ref().filter(|_| spared <= 3 * seeds()) {
                        let input = json!({"review": {"object": object}, "parameters": parameters});
                        let query = format!(
                            "sort([v.msg | v := data.t.violation[_] with input as {input}])"
                        );
                        let theirs = opa_eval(opa, (&[&source], Version::V1), &json!({}), &query);
                        assert_eq!(theirs, Ok(json!(ours)), "{case}");
                    }
                }
                (Err(Error::Conflict(_)), Err(Error::Conflict(_))) => conflicts += 1,
                (ours, plain) => {
                    assert_eq!(ours, plain, "{case}");
                    denied += usize::from(!ours.unwrap().is_empty());
                }
            }
        }
    }
    println!("{denied} denied, {conflicts} conflicts in both, {spared} only in the plain one");
    assert!(denied > rounds && conflicts > rounds / 50 && spared < rounds / 4);
}

const OBJECT: &str = r#"{"a": [1, 2], "b": {"c": "d"}}"#;

fn outcome(rules: &str, parameters: &Json) -> (Result<Vec<String>, Error>, Vec<String>) {
    let cluster = Cluster::default();
    let request = Request { envelope: "{}", object: Some(OBJECT), old_object: None };
    let prepared = prepare(&format!("package t\n{rules}"), parameters);
    let judged = admission::judge(&prepared.bytes, request, &cluster);
    (judged.map(|verdict| verdict.violations), cluster.printed.take())
}

#[test]
fn what_prints_or_conflicts_runs_though_its_rule_cannot_hold() {
    let printing =
        "violation contains {} if { input.review.object.a[_]; print(1); input.parameters.on }";
    assert_eq!(outcome(printing, &json!({})), (Ok(vec![]), vec!["1".into(), "1".into()]));
    for conflicting in [
        "each := input.review.object.a[_]\nviolation contains {} if { each; input.parameters.on }",
        "f(_) := 1\nf(_) := 2\nviolation contains {} if { f(0) == input.parameters.on }",
        // The value is a constant only once the parameters are in, so the loop must not end early.
        "f(2) := 1\nf(2) := 2\nf(1) := 1\none := input.parameters.a if f(input.review.object.a[_])\nviolation contains {} if one",
    ] {
        let (judged, _) = outcome(conflicting, &json!({"a": true}));
        assert!(matches!(judged, Err(Error::Conflict(_))), "{conflicting}: {judged:?}");
    }
}

#[test]
fn rules_that_the_parameters_turn_off_read_nothing() {
    let source = r#"package t
        found contains {"field": field, "msg": name} if name := input.review.object.spec[field][_].name
        violation contains {"msg": msg} if found[{"field": "containers", "msg": msg}]
        violation contains {"msg": "no"} if {
            object.get(input.parameters, "strict", false)
            input.review.object.status
        }"#;
    let reads = |parameters| {
        serde_json::from_str::<Json>(&prepare(source, &parameters).needs).unwrap()["reads"].take()
    };
    assert_eq!(reads(json!({})), json!(["/spec/containers/name", "/spec/containers/~"]));
    assert_eq!(reads(json!({"strict": true}))[2], "/status");
}

#[test]
fn a_parameter_cannot_name_a_kind_that_is_not_synced() {
    let settings = json!({
        "source": "package t\nviolation contains {} if data.inventory.cluster.v1[input.parameters.kind][_]",
        "parameters": {"kind": "Node"},
        "syncedKinds": [{"apiVersion": "v1", "kind": "Namespace"}],
    });
    let needs = admission::prepare(&settings.to_string(), "{}").unwrap().needs;
    assert_eq!(serde_json::from_str::<Json>(&needs).unwrap()["lookups"], settings["syncedKinds"]);
}

#[test]
fn values_and_copies_that_double_at_each_step_are_left_to_the_request() {
    let chain = |line: &dyn Fn(usize) -> String| (1..60).map(line).collect::<String>();
    let strings = chain(&|n| format!("x{n} := concat(\"\", [x{0}, x{0}]); ", n - 1));
    let arrays = chain(&|n| format!("x{n} := [x{0}, x{0}]; ", n - 1));
    let calls = chain(&|n| format!("f{n}(x) := f{0}(x * 2) + f{0}((x * 2) + 1)\n", n - 1));
    for rules in [
        format!("violation contains {{}} if {{ input.review.name; x0 := \"a\"; {strings} x59 }}"),
        format!(
            "violation contains {{}} if {{ input.review.name; x0 := input.parameters; {arrays} x59 == x59 }}"
        ),
        format!(
            "f0(x) := x + input.review.a\n{calls}violation contains {{}} if {{ input.review.name; f59(1) }}"
        ),
    ] {
        let prepared = prepare(&format!("package t\n{rules}"), &json!({"a": 1}));
        assert!(prepared.bytes.len() < 200_000, "{} bytes", prepared.bytes.len());
        assert_eq!(messages(&prepared, &json!({})), Ok(vec![]));
    }
}

#[test]
fn policies_in_one_session_judge_as_they_do_alone() {
    let cluster = Cluster::default();
    let mut failures = 0;
    for seed in 0..20 {
        let rng = Rng::with_seed(seed);
        let mut generator = Generator { rng, bound: Vec::new(), functions: 0, variables: 0 };
        let mut policies: Vec<_> =
            (0..6).map(|_| prepare(&generator.module(), &generator.object(2)).bytes).collect();
        // These see the request in other ways, replace a part of it, or fail.
        let others = [
            "package t\nf(_) := 1\nf(_) := 2\nviolation contains {} if f(input.review.object)",
            "package t\nmain := {\"response\": {\"allowed\": input.request.object == null}}",
            "package t\nviolation contains {\"msg\": input.review.namespaceObject.kind}",
            "package t\nm := input.review.object.a\nviolation contains {\"msg\": x} if x := m with input.review.object.a as \"z\"",
        ];
        let prepared = |source| admission::prepare(&json!({"source": source}).to_string(), "{}");
        policies.extend(others.map(|source| prepared(source).unwrap().bytes));
        generator.rng.shuffle(&mut policies);

        let object = generator.object(2).to_string();
        let request = match seed % 2 {
            0 => Request { envelope: "{}", object: Some(&object), old_object: None },
            _ => Request {
                envelope: r#"{"operation": "DELETE"}"#,
                object: None,
                old_object: Some(&object),
            },
        };
        let session = Session::new(request);
        for policy in policies.iter().chain(&policies) {
            let alone = admission::judge(policy, request, &cluster);
            assert_eq!(session.judge(policy, &cluster), alone);
            failures += usize::from(alone.is_err());
        }
    }
    assert!(failures > 0);
}
