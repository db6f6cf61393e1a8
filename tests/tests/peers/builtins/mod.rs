//! Each builtin gives what `opa eval` gives, or is undefined where it is, for both of its callers.

use regex::Regex;
use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{process, rego, tools};

use crate::{policy, serve};

const CALLERS: [&str; 2] = ["built", "source"];

/// A module that gives the result of the call whose number is the request's name.
fn source(calls: &[&str]) -> String {
    let branch = |(at, call)| {
        format!("results[{at}] := [x | x := {call}] if input.review.name == \"{at}\"\n")
    };
    format!(
        "package p\nany := input.parameters\n{}violation contains {{\"msg\": json.marshal(results[_])}}\n\
         all := {{at: json.marshal(result) | some at in numbers.range(0, {}); name := format_int(at, 10); result := results[at] with input.review.name as name}}",
        calls.iter().enumerate().map(branch).collect::<String>(),
        calls.len() - 1,
    )
}

/// Serves the calls twice: at `built` as a module from `opa build`, and at `source` on `std:rego`.
fn start(calls: &[&str], parameters: Value) -> Server {
    let source = source(calls);
    let settings = json!({"source": source, "parameters": parameters});
    let policies = [
        policy("built", parameters),
        Policy::new("source", "std:rego").for_everything().with("settings", settings),
    ];
    let policies = policies.map(|policy| policy.with("limits", json!({"timeout": "9s"})));
    serve(&rego::compile(&source, "p/violation"), &policies)
}

fn message(server: &Server, caller: &str, at: usize) -> String {
    server.admit(&format!("/validate/{caller}"), &Review::pod().named(&at.to_string())).message
}

/// The JSON list in a message. A key's numbers are too long to be read as such, and become strings.
fn parsed(message: &str) -> Value {
    let quoted = Regex::new(r"([\[:,])(\d{20,})").unwrap().replace_all(message, "$1\"$2\"");
    quoted
        .find('[')
        .and_then(|at| serde_json::from_str(&quoted[at..]).ok())
        .unwrap_or(message.into())
}

/// The items that differ, of two lists of one length, or else the whole.
fn differences(opa: &Value, ours: &Value) -> Vec<String> {
    match (opa.as_array(), ours.as_array()) {
        _ if opa == ours => Vec::new(),
        (Some(opa), Some(ours))
            if opa.len() == ours.len() && opa.iter().all(|it| it.is_array() || it.is_object()) =>
        {
            opa.iter().zip(ours).flat_map(|(opa, ours)| differences(opa, ours)).collect()
        }
        _ if let (Some(opa), Some(ours)) = (opa.as_object(), ours.as_object())
            && opa.keys().eq(ours.keys()) =>
        {
            opa.iter()
                .flat_map(|(key, it)| {
                    differences(it, &ours[key]).into_iter().map(move |it| format!("{key}{it}"))
                })
                .collect()
        }
        _ => vec![format!("  opa:  {opa}\n  ours: {ours}")],
    }
}

fn compare(lines: &str, parameters: Value) {
    let calls: Vec<_> = lines.lines().collect();
    let expected =
        rego::evaluate(&source(&calls), "data.p.all", &json!({"parameters": parameters}));
    let server = start(&calls, parameters);
    let mut report = Vec::new();
    for (at, call) in calls.iter().enumerate() {
        let expected = parsed(expected[at.to_string()].as_str().unwrap());
        for caller in CALLERS {
            let differences = differences(&expected, &parsed(&message(&server, caller, at)));
            if !differences.is_empty() {
                report.push(format!("{caller}: {call}\n{}", differences.join("\n")));
            }
        }
    }
    assert!(report.is_empty(), "{}", report.join("\n"));
}

#[test]
fn builtins_for_values_agree_with_opa_eval() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    compare(
        include_str!("values.txt"),
        json!({"number": 7, "list": [1], "odd": "\u{1}\t\"é\u{a0}😀<\\"}),
    );
}

#[test]
fn builtins_for_languages_agree_with_opa_eval() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    compare(
        include_str!("languages.txt"),
        serde_saphyr::from_str(include_str!("languages.yaml")).unwrap(),
    );
}

#[test]
fn builtins_for_keys_agree_with_opa_eval() {
    if tools::skip_without(&["opa", "openssl"]) {
        return;
    }
    let folder = Folder::default();
    let steps = [
        ("rsa", "genpkey -algorithm rsa"),
        ("ec", "genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256"),
        ("ed", "genpkey -algorithm ed25519"),
        ("oldRsa", "pkey -traditional -in rsa"),
        ("oldEc", "ecparam -genkey -name secp384r1"),
        (
            "root",
            "req -x509 -key rsa -subj /C=DE/OU=a/OU=b/CN=root -addext keyUsage=keyCertSign,cRLSign \
            -addext nameConstraints=critical,permitted;DNS:example.com,permitted;IP:10.0.0.0/255.0.0.0",
        ),
        (
            "other",
            "req -x509 -key ed -subj /CN=other -addext basicConstraints=CA:true,pathlen:0 -addext 1.2.3=critical,ASN1:NULL \
            -addext inhibitAnyPolicy=0 -addext policyConstraints=requireExplicitPolicy:2 -addext policyMappings=1.2.3:1.2.4",
        ),
        (
            "request",
            "req -new -key ec -subj /CN=leaf/L=x/ST=y/serialNumber=7 -addext keyUsage=critical,digitalSignature \
            -addext subjectAltName=DNS:a.example.com,IP:10.0.0.1,email:a@example.com,URI:spiffe://example.com/a%20b?c \
            -addext extendedKeyUsage=serverAuth,clientAuth,1.2.3.4 -addext certificatePolicies=1.2.3 \
            -addext crlDistributionPoints=URI:http://example.com/c -addext authorityInfoAccess=OCSP;URI:http://example.com/o",
        ),
        (
            "leaf",
            "x509 -req -in request -CA root -CAkey rsa -copy_extensions copy -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest",
        ),
    ];
    let made = steps.map(|(name, arguments)| {
        let mut openssl = tools::command("openssl");
        openssl.current_dir(folder.path()).args(arguments.split(' '));
        let pem = process::run(openssl).exits(0).stdout;
        folder.write(name, &pem);
        (name, pem)
    });
    compare(include_str!("keys.txt"), made.into_iter().collect());
}

#[test]
fn what_a_builtin_cannot_do_is_a_fault() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let calls = [
        (
            r#"strings.render_template(`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`, {})"#,
            "levels deep",
        ),
        (r##"json.match_schema({}, {"anyOf": [{"$ref": "#"}]})"##, "levels deep"),
        (r#"json.match_schema({}, {"$ref": "other.json"})"#, "within itself"),
        (r#"rego.parse_module("", concat("", ["package a\np := ", any.deep]))"#, "levels deep"),
        (
            r#"rego.parse_module("", concat("", ["package a\np := 1", replace(any.deep, "[", "+1")]))"#,
            "levels deep",
        ),
        (r#"json.verify_schema({"pattern": `\pL{900}`})"#, "too large"),
        (r#"graphql.parse_query(concat("", ["{a(b:", any.deep]))"#, "64 levels"),
    ];
    let server = start(&calls.map(|(call, _)| call), json!({"deep": "[".repeat(10_000)}));
    for (at, (_, cause)) in calls.iter().enumerate() {
        for caller in CALLERS {
            tollgate_tests::assert_contains!(message(&server, caller, at), cause);
        }
    }
}
