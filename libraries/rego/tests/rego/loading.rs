//! Compares which programs load with `opa check`, in both directions.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tollgate_rego::{Modules, Source, Version, admission};

use crate::support::{opa, seeds, skip, yaml_files};

/// Some modules, in which `PKG` stands for a name that no other program has.
type Program = Vec<String>;

fn our_refusal(program: &Program, version: Version) -> Option<String> {
    let sources: Vec<_> = program.iter().map(|text| Source { name: "m".into(), text }).collect();
    let compiled = Modules::parse(&sources, version).and_then(|modules| modules.compile(&[]));
    compiled.err().map(|error| error.to_string())
}

/// OPA stops after the first stage that finds errors, so it is asked again about those that are left.
fn opa_refusals(opa: &Path, programs: &[Program], version: Version) -> BTreeMap<usize, String> {
    let folder = tempfile::tempdir().unwrap();
    let place = |index: usize| folder.path().join(index.to_string());
    for (index, program) in programs.iter().enumerate() {
        fs::create_dir(place(index)).unwrap();
        for (number, module) in program.iter().enumerate() {
            let text = module.replace("PKG", &format!("p{index}"));
            fs::write(place(index).join(format!("{number}.rego")), text).unwrap();
        }
    }
    let mut refusals = BTreeMap::new();
    loop {
        let mut command = Command::new(opa.canonicalize().unwrap());
        command.current_dir(&folder).args(["check", "--max-errors=-1", "--format=json", "."]);
        command.args((version == Version::V0).then_some("--v0-compatible"));
        let output = command.output().unwrap();
        // OPA 1.17 can panic as it indexes rules, which is after they have passed every check.
        let said = String::from_utf8_lossy(&output.stderr);
        if output.status.success() || said.contains("buildRuleIndices") {
            return refusals;
        }
        let report: Json = said.parse().unwrap_or_else(|_| panic!("{said}"));
        let known = refusals.len();
        for error in report["errors"].as_array().unwrap() {
            let Some(file) = error["location"]["file"].as_str() else { continue };
            let index: usize = file.split('/').next().unwrap().parse().unwrap();
            refusals.entry(index).or_insert_with(|| {
                fs::remove_dir_all(place(index)).unwrap();
                format!("{} {} {}", error["code"], error["message"], error["details"])
            });
        }
        assert!(refusals.len() > known, "{report}");
    }
}

#[derive(Debug, Default)]
struct Tally {
    loaded: usize,
    refused: usize,
    /// How many of those OPA refuses for their types.
    mistyped: usize,
    /// OPA takes `f(x.a)` as a head, and leaves `x` without a value. docs/write/rego.md lists that.
    excused: usize,
    refused_only_here: usize,
    refused_only_by_opa: usize,
}

fn is_an_unsafe_parameter(refusal: &str) -> bool {
    let line = refusal.lines().nth(1).unwrap_or_default();
    refusal.contains("is unsafe") && line.contains('(') && line.ends_with('{')
}

/// Prints each difference.
fn compare(opa: &Path, programs: &[Program], version: Version, tally: &mut Tally) {
    let mut refusals = opa_refusals(opa, programs, version);
    for (index, program) in programs.iter().enumerate() {
        match (our_refusal(program, version), refusals.remove(&index)) {
            (None, None) => tally.loaded += 1,
            (Some(_), Some(why)) => {
                tally.refused += 1;
                tally.mistyped += usize::from(why.contains("rego_type_error"));
            }
            (Some(why), None) if is_an_unsafe_parameter(&why) => tally.excused += 1,
            (Some(why), None) => {
                tally.refused_only_here += 1;
                println!("{}\nONLY HERE: {why}\n", program.join("\n"));
            }
            (None, Some(why)) => {
                tally.refused_only_by_opa += 1;
                println!("{}\nONLY OPA: {why}\n", program.join("\n"));
            }
        }
    }
}

/// Rules in v1, and what the error says. With nothing there, they load.
const CASES: &[(&str, &str)] = &[
    (r#"p if { x := {"a": 1}; x.b }"#, r#"the type {"a": number} has no key "b""#),
    (r#"p if { x := {"a": 1, input.k: 2}; x.b }"#, ""),
    ("p if { x := [1, 2]; x[2] }", "has no key 2"),
    (r#"p if { x := [1]; k := "a"; x[k] }"#, "has no key of type string"),
    ("p if lower(input.a).b", "the type string has no members"),
    (r#"q contains 1\np if q["a"]"#, r#"set of number has no key "a""#),
    (r#"q contains 1\nq contains "b"\np if q["a"]"#, ""),
    (r#"p if split(input.a, "/")[0] == 1"#, "string and number are never equal"),
    (r#"p if [x | x := count(input[_])] == ["a"]"#, "never equal"),
    ("p if [a, b] = [1, 2, 3]", "never equal"),
    (r#"p if { {"a": x} := {"b": 1} }"#, "another shape"),
    (r#"p if { x := true; $"{x}"; x[0] }"#, ""),
    ("p if { [a, b] := time.clock(0) }", "never equal"),
    (r#"f(x) if startswith(x, "a")\np if f(1)"#, "argument 1 of data.PKG.f must be of type string"),
    (r#"f(x) if startswith(x, "a")\nf(x) if x + 1\np if f(1)"#, ""),
    (r#"f(x) if { is_string(x); x == 1; x == "a" }"#, ""),
    (r#"f(x) if { x == 1; x == "a" }"#, "number and string are never equal"),
    (r#"f(x) if { not x == 1; lower(x) }"#, "must be of type string, not number"),
    (r#"f(x) := {"a": x}\np if f(1).b"#, r#"no key "b""#),
    (r#"p := concat(",", [1])"#, "array of string or set of string, not [number]"),
    (r#"p if { y == "a"; y = x; x = 1 }"#, "never equal"),
    ("p if { walk(input, [path, _]); path + 1 }", "must be of type number, not array"),
    (r#"a.b[x] := 1 if some x in ["k"]\np if a.b[0]"#, "no key 0"),
    (r#"a[x] := 1 if some x in ["k"]\na.b := "c"\np if a.b == "c""#, ""),
    (r#"p if every x in [1] { x + "a" }"#, ""),
    (r#"q := 1\np if every x in [1] { q[x] }"#, "no members"),
    ("f(x) := x + 1\np if lower(input.a) with lower as f", "lower takes string"),
    ("f := 1\np := f()", "is no function"),
    ("f := input.a\np := f()", ""),
    ("f(1 + 1) := 7", "cannot be a call"),
    ("a[x].c := 1 if some x in input\na.b.d(x) := x", "conflicts with the function"),
    ("p if every k, v in input { v }", "k is declared and not used"),
    ("import future.keywords.not\np if not input.a[_]", "unsafe"),
    ("import future.keywords.not\np if not { input.a[_] }", ""),
    ("f(x) if { true with input as x[_]; count(x, x) }", ""),
    ("p := print(1)", "print has no value"),
    (r#"p if print(1 + "a")"#, "argument 2 of plus"),
    ("# METADATA\n# title: a\np := rego.metadata.rule().custom", r#"no key "custom""#),
    ("# METADATA\n# title: [a]\np := rego.metadata.rule()", "needs a string as `title`"),
    ("# METADATA\n# a: [\nq := 1\np := rego.metadata.chain()", "no map in YAML"),
    ("# METADATA\n\np := rego.metadata.rule()", "is empty"),
    ("# METADATA\n# scope: package\np := rego.metadata.rule()", "stands above a rule"),
    ("# METADATA\n# scope: all\np := rego.metadata.rule()", "needs the scope"),
    ("# METADATA\n# title: a\nimport input.a\np := rego.metadata.rule()", "must stand above"),
    ("p := rego.metadata.rule()\n# METADATA\n# title: a", "must stand above"),
    ("# METADATA\n# scope: rule\n# entrypoint: true\np := rego.metadata.rule()", "`entrypoint`"),
    ("# METADATA\n# authors: [{}]\np := rego.metadata.rule()", "as `authors`"),
    ("# METADATA\n# related_resources: [':']\np := rego.metadata.rule()", "a list of URLs"),
    ("# METADATA\n# schemas: [{input: a.b}]\np := rego.metadata.rule()", "as `schemas`"),
    ("# METADATA\n# schemas: [{input: schema.b}]\n# other: 1\np := rego.metadata.rule()", ""),
    (" # METADATA\n # title: [\np := rego.metadata.rule()", ""),
    (
        "# METADATA\n# scope: document\np := rego.metadata.rule()\n# METADATA\n# scope: document\np := {}",
        "same scope and subject",
    ),
];

#[test]
fn each_kind_of_mistake_is_refused_in_words_that_name_it() {
    let program =
        |(rules, _): &(&str, _)| vec![format!("package PKG\n{}\n", rules.replace(r"\n", "\n"))];
    let programs: Vec<Program> = CASES.iter().map(program).collect();
    let theirs = opa().map(|opa| opa_refusals(&opa, &programs, Version::V1));
    let mut wrong = Vec::new();
    for (index, (rules, wanted)) in CASES.iter().enumerate() {
        let ours = our_refusal(&programs[index], Version::V1).unwrap_or_default();
        if ours.is_empty() != wanted.is_empty() || !ours.contains(wanted) {
            wrong.push(format!("{rules}\n  ours: {ours}"));
        }
        if let Some(theirs) =
            theirs.as_ref().filter(|it| it.contains_key(&index) == wanted.is_empty())
        {
            wrong.push(format!("{rules}\n  OPA's: {:?}", theirs.get(&index)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Each was put to Gatekeeper 3.21, which differs here from `opa check`.
#[test]
fn a_template_loads_as_it_does_in_gatekeeper() {
    for (rules, wanted) in [
        (r#"violation[msg] { msg := "no" }"#, "but its type is set of string"),
        (r#"violation[{"message": "no"}] { true }"#, r#"must be a set of {"msg": …}"#),
        (r#"violation = [{"msg": "no"}] { true }"#, r#"must be a set of {"msg": …}"#),
        (r#"violation[msg] { msg := input.parameters.msg }"#, ""),
        ("# METADATA\n# title: [\nviolation[{\"msg\": \"no\"}] { true }", ""),
        (r#"violation[{"msg": "no"}] { print(nothing, nowhere(1)) }"#, ""),
        (r#"violation[{"msg": "no"}] { print(nothing); count(1) }"#, "argument 1 of count"),
        (r#"violation[{"msg": concat(" ", [n])}] { n := count(input.review) }"#, ""),
    ] {
        let settings = json!({"version": "v0", "source": format!("package t\n{rules}")});
        let refusal = admission::prepare(&settings.to_string(), "{}").err();
        let refusal = refusal.map(|error| error.to_string()).unwrap_or_default();
        assert!(
            refusal.is_empty() == wanted.is_empty() && refusal.contains(wanted),
            "{rules}: {refusal}"
        );
    }
}

#[test]
fn types_that_double_with_each_line_are_checked_at_once() {
    let lines: String =
        (0..200).map(|n| format!("x{} := [x{n}, {{\"a\": x{n}}}]\n", n + 1)).collect();
    let module = format!("package t\np if {{\nx0 := 1\n{lines}x200 == x199\n}}");
    let nested = format!("package t\np := {}1{}", "[x | x := ".repeat(20), "]".repeat(20));
    assert_eq!(our_refusal(&vec![nested], Version::V1), None);
    let refusal = our_refusal(&vec![module], Version::V1);
    assert!(refusal.as_ref().is_none_or(|why| why.contains("never equal")), "{refusal:?}");
}

/// In a form, `$t` is a term, `$v` a variable that is in scope, `$n` a new one, and `$b` a body.
const TERMS: &[&str] = &[
    "[$t]",
    "[$t, $t]",
    "{$t}",
    "{$t, $t}",
    r#"{"a": $t}"#,
    r#"{"a": $t, "b": $t}"#,
    "{$v: $t}",
    "$v.a",
    "$v[0]",
    "$v[$t]",
    "$v[_]",
    "$v[_].a",
    "q.a",
    "q[$t]",
    "s[$t]",
    "o[$t]",
    "o[_][_]",
    "f($t)",
    "f($t).a",
    "[$v | $b]",
    "{$v | $b}",
    "{$v: $t | $b}",
    "count($t)",
    "lower($t)",
    "($t + $t)",
    "($t - $t)",
    "($t | $t)",
    "($t == $t)",
    r#"split($t, "")"#,
    r#"concat("", $t)"#,
    r#"sprintf("", $t)"#,
    "sum($t)",
    "union($t)",
    "time.clock($t)",
    "object.get($t, 1, 2)",
    "json.patch(1, $t)",
    "strings.any_prefix_match($t, $t)",
];
const LEAVES: &[&str] = &[
    "$v", "$v", "$v", "$v", "$v", "input.a", "input.a", "input.a", "1", r#""a""#, "true", "null",
    "[]", "{}", "set()", "q", "s", "o", "data.x",
];
const LINES: &[&str] = &[
    "$t",
    "$t == $t",
    "$v == $t",
    "$t != $t",
    "$v = $t",
    "not $v == $v",
    "not $v.a",
    "not f($v)",
    "$n := $t",
    "$n := $t",
    "$n := $t",
    "[$n, $n] := $t",
    r#"{"a": $n} := $t"#,
    "some $n in $v",
    "some $n, $n in $v",
    "$v[[$v, _]]",
    "every _ in $t { $b }",
    "walk($t, [_, $v])",
    "count($t, $v)",
    "$v with input.a as $t",
    "lower($v) == late; late = $t",
];
/// Each may use only those above it.
const RULES: [&[&str]; 5] = [
    &["q := $t", "q := $t if { $b }", "q := $t if { $b } else := $t", "q := $t\ndefault q := 0"],
    &["s contains $t if { $b }", "s contains $t\ns contains $t"],
    &[
        "o[$t] := $t if { $b }",
        "o[$t][$t] := $t if { $b }",
        "o.a := $t",
        "o[$t] := $t\no.a.b := $t",
    ],
    &[
        "f(x) := $t if { $b }",
        "f(x) if { $b }\nf(1)",
        "f([x]) := $t",
        "f(x) := x if { $b } else := 1",
    ],
    &["p if { $b }", "g(x) if { $b }"],
];

struct Generator {
    rng: Rng,
    variables: Vec<String>,
    /// The names of the rules that it may not use yet.
    later: &'static [&'static str],
    made: usize,
}

impl Generator {
    fn pick(&mut self, forms: &[&'static str]) -> &'static str {
        loop {
            let form = forms[self.rng.usize(..forms.len())];
            let mut words = form.split(|it: char| !it.is_alphabetic());
            if !words.any(|word| self.later.contains(&word)) {
                return form;
            }
        }
    }

    fn fill(&mut self, form: &str, depth: usize) -> String {
        let mut text = String::new();
        let mut declared = Vec::new();
        let mut letters = form.chars();
        while let Some(letter) = letters.next() {
            match (letter == '$').then(|| letters.next().unwrap()) {
                Some('t') => {
                    let is_leaf = depth == 0 || self.rng.bool();
                    let form = self.pick(if is_leaf { LEAVES } else { TERMS });
                    text += &self.fill(form, depth.saturating_sub(1));
                }
                Some('v') => text += self.rng.choice(&self.variables).unwrap(),
                Some('n') => {
                    self.made += 1;
                    declared.push(format!("v{}", self.made));
                    text += &declared[declared.len() - 1];
                }
                Some('b') => text += &self.body(depth),
                _ => text.push(letter),
            }
        }
        self.variables.extend(declared);
        text
    }

    fn body(&mut self, depth: usize) -> String {
        let outer = self.variables.len();
        let mut lines = Vec::new();
        for _ in 0..self.rng.usize(1..=depth + 1) {
            let form = if depth == 0 { "$v == $t" } else { self.pick(LINES) };
            self.made += 1;
            let form = form.replace("late", &format!("late{}", self.made));
            lines.push(self.fill(&form, depth.saturating_sub(1)));
        }
        self.variables.truncate(outer);
        lines.join("; ")
    }

    fn program(&mut self) -> Program {
        let mut module = "package PKG\nimport future.keywords\n".to_owned();
        for (index, forms) in RULES.iter().enumerate() {
            self.later = &["q", "s", "o", "f"][index.min(4)..];
            let form = forms[self.rng.usize(..forms.len())];
            self.variables = vec![if form.contains("x") { "x" } else { "input" }.into()];
            // One mistake refuses a program, so most of its rules are kept simple.
            let depth = if index == 4 { 3 } else { self.rng.usize(..5).saturating_sub(2) };
            module += &self.fill(form, depth);
            module.push('\n');
        }
        vec![module]
    }
}

#[test]
fn generated_programs_load_if_they_load_in_opa() {
    let Some(opa) = opa() else { return };
    let mut tally = Tally::default();
    for seed in 0..seeds() {
        let rng = Rng::with_seed(seed as u64);
        let mut generator = Generator { rng, variables: Vec::new(), later: &[], made: 0 };
        let programs: Vec<_> = (0..400).map(|_| generator.program()).collect();
        compare(&opa, &programs, [Version::V1, Version::V0][seed % 2], &mut tally);
    }
    println!("{tally:?}");
    assert!(tally.loaded > seeds() * 60 && tally.mistyped > seeds() * 60);
    assert_eq!(tally.refused_only_here, 0);
    assert!(
        tally.refused_only_by_opa * 100 <= tally.refused && tally.excused * 100 <= tally.loaded
    );
}

/// The modules of each template in a clone of gatekeeper-library.
fn templates(root: &Path) -> Vec<Program> {
    let files = yaml_files(&root.join("library"));
    let program = |file| {
        let template: Json = serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
        let target = &template["spec"]["targets"][0];
        let mut engines = target["code"].as_array().into_iter().flatten();
        let code = engines.find(|it| it["engine"] == "Rego").map_or(target, |it| &it["source"]);
        let source = code["rego"].as_str().filter(|it| !it.contains("external_data"))?;
        let libs = code["libs"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let apart = |it: &str| {
            it.replacen("package ", "package PKG.", 1).replace("data.lib", "data.PKG.lib")
        };
        Some([source].into_iter().chain(libs).map(apart).collect())
    };
    files.iter().filter(|file| file.ends_with("template.yaml")).filter_map(program).collect()
}

/// Puts another of its words, or a constant, in the place of one word below the first line.
fn mutated(module: &str, rng: &mut Rng) -> String {
    const OTHERS: [&str; 8] = ["1", r#""a""#, "[]", "[1]", "{}", "{1}", r#"{"a": 1}"#, "true"];
    let is_letter = |it: char| it.is_alphanumeric() || it == '_';
    let (package, rules) = module.split_at(module.find("package ").unwrap());
    let (first, rules) = rules.split_once('\n').unwrap();
    let lines = rules.lines().filter(|line| !line.trim_start().starts_with('#'));
    let rules = lines.collect::<Vec<_>>().join("\n");
    let words: Vec<_> = rules.split(|it| !is_letter(it)).filter(|it| !it.is_empty()).collect();
    let at = rng.usize(..words.len());
    let other = match rng.u8(..4) {
        0 => OTHERS[rng.usize(..OTHERS.len())].to_owned(),
        1 => format!("{}{}", words[at], rng.choice([".a", "[0]", "[_]"]).unwrap()),
        _ => words[rng.usize(at.saturating_sub(15)..words.len().min(at + 15))].to_owned(),
    };
    let start = words[at].as_ptr() as usize - rules.as_ptr() as usize;
    format!("{package}{first}\n{}{other}{}", &rules[..start], &rules[start + words[at].len()..])
}

#[test]
fn mutated_templates_load_if_they_load_in_opa() {
    let Some((root, opa)) = env::var_os("GATEKEEPER_LIBRARY").zip(opa()) else {
        return skip("Comparing Gatekeeper's templates needs GATEKEEPER_LIBRARY");
    };
    let templates = templates(Path::new(&root));
    let mut tally = Tally::default();
    for seed in 0..seeds() {
        let rng = &mut Rng::with_seed(seed as u64);
        let mut programs: Vec<_> = templates.iter().cycle().take(400).cloned().collect();
        for program in &mut programs {
            let index = rng.usize(..program.len());
            program[index] = mutated(&program[index], rng);
        }
        compare(&opa, &programs, Version::V0, &mut tally);
    }
    println!("{tally:?}");
    assert!(tally.loaded > seeds() * 60 && tally.mistyped > seeds() * 20);
    assert_eq!(tally.refused_only_here, 0);
    assert!(
        tally.refused_only_by_opa * 100 <= tally.refused && tally.excused * 100 <= tally.loaded
    );
}
