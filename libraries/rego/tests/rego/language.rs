//! Small programs whose value or refusal is written down here, and confirmed by `opa`.

use serde_json::{Value as Json, json};
use tollgate_rego::{Error, Modules, Source, Version, builtins, fuzz};

use crate::support::{Cluster, opa, opa_eval, seeds, term_as_json, value_of};

fn module(rules: &str) -> String {
    format!("package t\n{rules}\n")
}

fn p(rules: &str, version: Version) -> Result<Json, Error> {
    let value = value_of((&[&module(rules)], version), "t.p", (None, "{}"), &Cluster::default())?;
    Ok(value.as_deref().map(term_as_json).unwrap_or_default())
}

/// Rules in v0, and the JSON of `p`. Null is undefined.
const VALUES: &[(&str, &str)] = &[
    ("f(x) { x }\np { not f(input.missing) }", "null"),
    ("p { not input.missing == 1 }", "true"),
    ("p { not input.missing != 1 }", "null"),
    ("p { x := input.missing }", "null"),
    ("v(x) = x\np { v(\"s\") + 1 }", "null"),
    (r#"p = sprintf("%v %+v %5v %v", [set(), 1, "a"])"#, r#""set() 1     a %!v(MISSING)""#),
    ("p = [x | x := {{1}, {1: 2}, [3], \"a\", 2, false}[_]]", r#"[false,2,"a",[3],{"1":2},[1]]"#),
    ("p[x] { x := 1 } { x := 2 }", "[1,2]"),
    ("p = y { x := 2\n(x + 1) == 3\ny := x }", "2"),
    ("p { 9223372036854775807 * 1024 > 9223372036854775807 * 1023 }", "true"),
    (r#"p { regex.match(`(?<name>\Qa.\E)\d`, "a.1"); not regex.match(`\d`, "٣") }"#, "true"),
    (r#"p = replace("ab", "", "-")"#, r#""-a-b-""#),
    ("p = [x, y] { y = x + 1; x = z; z = 1 }", "[1,2]"),
    ("p = 1 { false } else = 2 { false } else = 3", "3"),
    ("default p = 1\np = 2 { input.x }", "1"),
    (
        "import future.keywords\np[a].b[c] := 1 if { some a in [\"x\"]; some c in [\"y\"] }",
        r#"{"x":{"b":{"y":1}}}"#,
    ),
    (
        "q = input.a\np = [a, b] { a := q with input.a as 1; b := q with input as {\"a\": 2} }",
        "[1,2]",
    ),
    ("f(_) = 7\np = x { x := count([]) with count as f }", "7"),
    ("f(x) = x\np = [f(1), f(2.0), f(\"1\"), f(1)]", r#"[1,2.0,"1",1]"#),
    ("p = {a: b | [a, b] := [[\"x\", 1], [\"x\", 1]][_]}", r#"{"x":1}"#),
    ("p = [{1} | {2}, 3]", "[[1,2],3]"),
    ("p = [x | x == [0, 2, 2][x]]", "[0,2]"),
    (
        "\n# METADATA\n# authors: [A B <a@example.com>]\n# custom: {level: 2}\np = rego.metadata.rule()",
        r#"{"authors":[{"email":"a@example.com","name":"A B"}],"custom":{"level":2},"scope":"rule"}"#,
    ),
];

#[test]
fn programs_have_the_values_that_opa_gives() {
    let opa = opa();
    for (rules, wanted) in VALUES {
        let wanted: Json = serde_json::from_str(wanted).unwrap();
        assert_eq!(p(rules, Version::V0).as_ref(), Ok(&wanted), "{rules}");
        let Some(opa) = &opa else { continue };
        let theirs = opa_eval(opa, (&[&module(rules)], Version::V0), &json!({}), "data.t.p");
        assert_eq!(theirs, Ok(wanted), "{rules}");
    }
}

/// Rules in v1, and what the error says.
const ERRORS: &[(&str, &str)] = &[
    ("p { true }", "needs `if`"),
    ("p[x] { x := 1 }", "needs `contains`"),
    ("p if { }\nq if {", "expected"),
    ("p := \"open", "does not end"),
    ("p := 1\nlower(p)", "outside a rule"),
    ("p := 01", "no number"),
    ("p if x > 1", "the variable x is unsafe"),
    ("p contains x if true", "the variable x is unsafe"),
    ("p if not input.a[_]", "the variable _ is unsafe"),
    ("p if { x := 1; x := 2 }", "x is assigned above"),
    ("p if { x == 1; x := 1 }", "x is used above"),
    ("p if { some x; true }", "declared and not used"),
    ("p if { not x := 1 }", "cannot assign"),
    ("f(x) if { x := 1 }\np := 1", "x is an argument"),
    ("p if q\nq if p", "data.t.p -> data.t.q -> data.t.p"),
    ("f(x) := f(x)\np := 1", "recursive"),
    ("p if data.t[_]", "recursive"),
    ("p if nothing(1)", "no function nothing"),
    ("p := lower(\"a\", \"b\")", "takes 1 argument, not 2"),
    ("f(x) := 1\np := f", "needs its arguments"),
    ("p := count(1)", "argument 1 of count must be of type string or array or object or set"),
    ("p if lower(input.a) == 1", "string and number are never equal"),
    ("p := any([])", "deprecated"),
    ("p := 1\np contains 2", "different kinds"),
    ("p := 1\np.q := 2", "conflicts"),
    ("default p := 1\ndefault p := 2", "more than one default"),
    ("default p := input.a", "a default cannot"),
    ("p if { input := 1 }", "named `input`"),
    ("q := {\"a\": 1}\np if q with data.t.q.a as 2", "only a part"),
    ("\n# METADATA\n# title: [\np := rego.metadata.rule()", "no map in YAML"),
    ("p := $\"{[1, 2][_]}\"", "the variable _ is unsafe"),
    ("p := 1\np := 2", "data.t.p has more than one value"),
    ("f(_) := x if some x in [1, 2]\np := f(0)", "data.t.f has more than one result"),
    ("p[k] := v if { k := 1; some v in [1, 2] }", "different values under one key"),
    ("p := {1: v | some v in [1, 2]}", "different values under one key"),
];

#[test]
fn what_opa_refuses_is_refused_with_its_place() {
    let opa = opa();
    for (rules, wanted) in ERRORS {
        let error = p(rules, Version::V1).expect_err(rules).to_string();
        assert!(
            error.contains(wanted) && error.starts_with("m0:") && error.ends_with('^'),
            "{error}"
        );
        let Some(opa) = &opa else { continue };
        opa_eval(opa, (&[&module(rules)], Version::V1), &json!({}), "data.t.p").expect_err(rules);
    }
}

#[test]
fn an_error_shows_the_line_and_a_caret() {
    let error = p("p if {\n\t\"é\" == nome\n}", Version::V1).unwrap_err().to_string();
    let wanted = "m0:3:9: the variable nome is unsafe: nothing gives it a value\n | \"é\" == nome\n |        ^";
    assert_eq!(error, wanted);
}

#[test]
fn print_waits_for_its_variables_and_never_fails_its_rule() {
    let cluster = Cluster::default();
    let module = module(
        "p if { print(\"port\", port, input.missing, {\"a\"}); port = input.ports[_]; port == 1 }",
    );
    let value =
        value_of((&[&module], Version::V1), "t.p", (Some(r#"{"ports": [2, 1]}"#), "{}"), &cluster);
    assert_eq!(value.unwrap().unwrap(), "true");
    assert_eq!(cluster.printed.take(), [r#"port 1 <undefined> {"a"}"#]);
}

#[test]
fn a_rule_and_a_call_on_short_arguments_are_evaluated_once() {
    let cluster = Cluster::default();
    let module =
        module("q if print(\"q\")\nf(x) if print(x)\np if { q; f(\"a\"); q; f(\"b\"); f(\"a\") }");
    value_of((&[&module], Version::V1), "t.p", (None, "{}"), &cluster).unwrap();
    assert_eq!(cluster.printed.take(), ["q", "a", "b"]);
}

#[test]
fn each_builtin_of_opa_is_known_with_its_arity() {
    tollgate_rego_builtins::check(builtins::rare()).unwrap();
    let Some(opa) = opa() else { return };
    let listed =
        std::process::Command::new(opa).args(["capabilities", "--current"]).output().unwrap();
    let listed: Json = serde_json::from_slice(&listed.stdout).unwrap();
    let mut refused = Vec::new();
    for builtin in listed["builtins"].as_array().unwrap() {
        let name = builtin["name"].as_str().unwrap();
        if name.starts_with("internal.") || ["eq", "assign"].contains(&name) {
            continue;
        }
        let arguments =
            vec!["input.missing"; builtin["decl"]["args"].as_array().map_or(0, Vec::len)];
        if let Err(error) = p(&format!("p {{ {name}({}) }}", arguments.join(", ")), Version::V0) {
            assert!(error.to_string().contains("cannot be used"), "{error}");
            refused.push(name);
        }
    }
    assert_eq!(
        refused,
        ["http.send", "net.lookup_ip_addr", "opa.runtime", "rand.intn", "uuid.rfc4122"]
    );
}

#[test]
fn what_opa_can_compute_is_never_undefined_for_its_size() {
    let nested =
        |levels| format!("p := json.is_valid(`{}{}`)", "[".repeat(levels), "]".repeat(levels));
    assert_eq!(p(&nested(10_000), Version::V1), Ok(true.into()));
    assert_eq!(p(&nested(10_001), Version::V1), Ok(false.into()));
    let large = format!("p if not regex.match(`{}`, \"a\")", r"\pL{1000}".repeat(3));
    assert_eq!(p(&large, Version::V1), Err(Error::LargePattern));
}

#[test]
fn programs_past_a_limit_are_refused() {
    let chain: String = (0..200).map(|n| format!("r{n} := r{}\n", n + 1)).collect();
    for (rules, wanted) in [
        (format!("p := {}", "[".repeat(100_000)), "nests too deep"),
        (format!("p := 1{}", " + 1".repeat(100_000)), "nests too deep"),
        (format!("p := {}1{}", "[a | ".repeat(40), ", 1]".repeat(40)), "nests too deep"),
        (format!("p if input{}", "[_]".repeat(300)), "over 200 loops"),
        (format!("p := r0\n{chain}r200 := 1"), "chain of over 100 rules"),
        ("p := 1e99999".into(), "too large"),
        (format!("# {}", "x".repeat(1 << 20)), "larger than 1 MiB"),
    ] {
        let error = p(&rules, Version::V1).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn damaged_programs_and_values_cause_no_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples: Vec<_> = VALUES.iter().chain(ERRORS).collect();
    let mut damaged = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        let other = samples[rng.usize(..samples.len())].0.as_bytes();
        let from = rng.usize(..other.len());
        let at = rng.usize(..bytes.len());
        let replaced = at..bytes.len().min(at + rng.usize(..4));
        bytes.splice(replaced, other[from..].iter().copied().take(rng.usize(..8)));
        bytes
    };
    for (rules, value) in samples.iter().cycle().take(5000) {
        fuzz::module(&[b"package t\n", &damaged(rules)[..]].concat());
        fuzz::value(&damaged(value));
    }
}

/// Whether a module loads depends on its grammar, its variables' safety and much else.
#[test]
fn damaged_programs_load_exactly_if_they_load_in_opa() {
    let Some(opa) = opa() else { return };
    let mut rng = fastrand::Rng::with_seed(2);
    let v0 = VALUES.iter().map(|(rules, _)| (*rules, Version::V0));
    let v1 = ERRORS.iter().map(|(rules, _)| (*rules, Version::V1));
    let samples: Vec<_> = v0.chain(v1).collect();
    let is_break = |character: char| !character.is_alphanumeric();
    let all: Vec<_> = samples.iter().flat_map(|it| it.0.split_inclusive(is_break)).collect();
    let mut differences = Vec::new();
    let mut loaded = 0;
    let count = seeds() * 40;
    for (rules, version) in samples.iter().cycle().take(count) {
        let mut pieces: Vec<_> = rules.split_inclusive(is_break).collect();
        let at = rng.usize(..pieces.len());
        let other = if rng.bool() {
            pieces[rng.usize(..pieces.len())]
        } else {
            all[rng.usize(..all.len())]
        };
        pieces.splice(at..at + rng.usize(..2), (rng.u8(..3) > 0).then_some(other));
        let text = module(&pieces.concat());
        let sources = [Source { name: "m0".into(), text: &text }];
        let ours = Modules::parse(&sources, *version).and_then(|it| it.compile(&[])).err();
        let theirs = opa_eval(&opa, (&[&text], *version), &json!({}), "true").err();
        match (ours, theirs) {
            (None, None) => loaded += 1,
            (Some(_), Some(_)) => {}
            (ours, theirs) => {
                differences.push(format!("{text}  ours {ours:?}\n  OPA's {theirs:?}"))
            }
        }
    }
    println!("of {count}, {loaded} load in both");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(loaded > count / 20);
}
