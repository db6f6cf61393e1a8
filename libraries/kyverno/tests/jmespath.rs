//! JMESPath gives what `kyverno jp query` gives, or errs where that does.

use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::Value;

const DOCUMENT: &str = r#"{
  "a": {"b": 2, "c": "x-y", "d": null, "a": {"b": [3, 1]}},
  "b": [{"b": 1, "c": "p"}, {"c": "q", "a": [1, [2]]}, {"b": 2.5}],
  "c": "1Gi", "d": [], "e": ["b", "a", ""]
}"#;

/// Starting Kyverno for each error is slow, so only so many are compared.
const MAX_ERRORS: usize = 60;

fn pick<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(choices.split(' ').collect::<Vec<_>>()).unwrap()
}

fn generate(rng: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return pick(rng, "a a b b c d e zz @ 'x' `1` `null` a.b a.c").into();
    }
    let [one, other] = [(); 2].map(|()| {
        let depth = rng.usize(..depth);
        generate(rng, depth)
    });
    match rng.u8(..9) {
        0..3 => format!(
            "{one}{}",
            pick(rng, ".a .b .c .zz [0] [-1] [] [*] [1:] [::-1] [].b [*].c .[a,zz] .{k:b}")
        ),
        3 => format!("{one}[?{other}]"),
        4 | 5 => format!("({one}) {} {other}", pick(rng, "|| && | == != < >=")),
        6 => format!("!({one})"),
        7 => format!(
            "{}({one})",
            pick(
                rng,
                "length type to_string to_array to_number not_null reverse sort max to_upper"
            )
        ),
        _ => format!("{}({one}, {other})", pick(rng, "not_null lookup split add")),
    }
}

/// The results up to the first error. None if Kyverno is not installed.
fn kyverno(expressions: &[&String]) -> Option<Vec<Value>> {
    let mut command = Command::new("kyverno");
    command.args(["jp", "query", "--compact", "--"]).args(expressions);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    child.stdin.take()?.write_all(DOCUMENT.as_bytes()).unwrap();
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    Some(output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

#[test]
fn expressions_agree_with_kyverno() {
    if kyverno(&[&"a".into()]).is_none() {
        return assert!(std::env::var("CI").is_err(), "kyverno is not on PATH");
    }
    let mut rng = Rng::with_seed(21);
    let generated = (0..2000).map(|_| generate(&mut rng, 3));
    let expressions: Vec<_> =
        include_str!("jmespath.txt").lines().map(String::from).chain(generated).collect();
    let ours = |expression: &String| {
        let found = tollgate_kyverno::search(expression, DOCUMENT.as_bytes(), 0);
        found.map(|json| serde_json::from_str::<Value>(&json).unwrap())
    };
    let (fine, erring): (Vec<_>, Vec<_>) = expressions.iter().partition(|it| ours(it).is_ok());
    let mut rest = &fine[..];
    let mut differences = Vec::new();
    while !rest.is_empty() && differences.len() < 20 {
        let theirs = kyverno(rest).unwrap();
        let compared = rest.len().min(theirs.len() + 1);
        for (at, expression) in rest[..compared]
            .iter()
            .enumerate()
            .filter(|(at, it)| ours(it).ok().as_ref() != theirs.get(*at))
        {
            differences.push(format!(
                "{expression}: ours {:?}, theirs {:?}",
                ours(expression),
                theirs.get(at)
            ));
        }
        rest = &rest[compared..];
    }
    for expression in &erring[..MAX_ERRORS] {
        let theirs = kyverno(&[expression]).unwrap();
        differences.extend(
            theirs
                .first()
                .map(|found| format!("{expression}: ours {:?}, theirs {found}", ours(expression))),
        );
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn nothing_panics_on_damaged_expressions() {
    let mut rng = Rng::with_seed(22);
    let seeds: Vec<_> = include_str!("jmespath.txt").lines().collect();
    for _ in 0..20_000 {
        let mut bytes = seeds[rng.usize(..seeds.len())].as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.choice(*b"{}[]()`'\"\\*?&|!-.,:@09e ").unwrap();
        }
        tollgate_kyverno::fuzz::expression(&bytes);
    }
    assert!(tollgate_kyverno::search(&"[".repeat(999), b"{}", 0).is_err());
}
