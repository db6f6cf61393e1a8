//! Each host builtin gives what `opa eval` gives, or is undefined where it is.

use serde_json::{Value, json};
use tollgate_tests::{rego, review::Review, tools};

use crate::{policy, serve};

#[test]
fn builtins_agree_with_opa_eval() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let calls: Vec<&str> = include_str!("builtins.txt").lines().collect();
    let branch = |(at, call)| {
        format!("results[{at}] := [x | x := {call}] if input.review.name == \"{at}\"\n")
    };
    let source = format!(
        "package p\nany := input.parameters\n{}violation contains {{\"msg\": json.marshal(results[_])}}\n\
         all := {{at: result | some at in numbers.range(0, {}); name := format_int(at, 10); result := results[at] with input.review.name as name}}",
        calls.iter().enumerate().map(branch).collect::<String>(),
        calls.len() - 1,
    );
    let parameters = json!({"number": 7, "list": [1], "odd": "\u{1}\t\"é\u{a0}😀<\\"});
    let expected = rego::evaluate(&source, "data.p.all", &json!({"parameters": parameters}));
    let server = serve(&rego::compile(&source, "p/violation"), &[policy("p", parameters)]);
    let mut differences = Vec::new();
    for (at, call) in calls.iter().enumerate() {
        let message = server.admit("/validate/p", &Review::pod().named(&at.to_string())).message;
        let found =
            message.find('[').and_then(|at| serde_json::from_str::<Value>(&message[at..]).ok());
        let expected = &expected[at.to_string()];
        if found.as_ref() != Some(expected) {
            differences.push(format!("{call}\n  opa:  {expected}\n  ours: {message}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
