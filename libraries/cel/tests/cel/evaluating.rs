//! Libraries, variables, the host and the limits.

use std::cell::RefCell;

use tollgate_cel::{
    Access, Arena, Compiler, Decision, ErrorKind, Host, JsonInputs, Lookups, POLICY_BUDGET,
    Program, Result, Scope, Session, Value,
};

use crate::{SCOPE, evaluate};

#[test]
fn the_libraries_answer_as_kubernetes_does() {
    let lines = include_str!("expressions.txt").lines();
    let wrong: Vec<_> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter_map(|line| {
            let (source, error) = line.split_once(" !! ").unwrap_or((line, ""));
            let got = evaluate(source);
            let right = match &got {
                Ok(json) => error.is_empty() && json == "true",
                Err(message) => !error.is_empty() && message.contains(error),
            };
            (!right).then(|| format!("{line}\n  gave {got:?}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Notes each call, and knows one ConfigMap.
#[derive(Default)]
struct Recorder(RefCell<Vec<String>>);

impl<'a> Host<'a> for Recorder {
    fn input(&self, _: &str, arena: &'a Arena) -> Result<Value<'a>> {
        Ok(Value::authorizer(arena))
    }

    fn authorize(&self, access: &Access<'a>, _: &'a Arena) -> Result<Decision<'a>> {
        let Access { service_account, verb, resource, namespace, .. } = access;
        self.0.borrow_mut().push(format!("{service_account:?} {verb} {resource} {namespace}"));
        Ok(Decision { allowed: true, reason: "why", error: None })
    }

    fn lookups(&self) -> Result<&dyn Lookups> {
        Ok(self)
    }
}

impl Lookups for Recorder {
    fn list(&self, _: &str, _: &str, _: Option<&str>) -> Result<Vec<Vec<u8>>, String> {
        Err("not granted".into())
    }

    fn find(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Vec<Vec<u8>>, String> {
        Err("not granted".into())
    }

    fn get(
        &self,
        _: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String> {
        self.0.borrow_mut().push(format!("{kind} {namespace:?} {name}"));
        match kind {
            "ConfigMap" => Ok((name == "known").then(|| br#"{"n": 2}"#.into())),
            _ => Err("not granted".into()),
        }
    }
}

fn with_host(variables: &[(&str, &str)], source: &str) -> (Result<String>, Vec<String>) {
    let scope = Scope { inputs: &["authorizer"], lookups: true, ..SCOPE };
    let mut compiler = Compiler::default();
    variables.iter().for_each(|(name, source)| compiler.variable(name, source, scope).unwrap());
    compiler.expression(source, scope).unwrap();
    let bytes = compiler.finish().bytes;
    let arena = Arena::new();
    let host = Recorder::default();
    let mut session = Session::new(Program::new(&bytes).unwrap(), &host, &arena, POLICY_BUDGET);
    (session.evaluate(0).and_then(Value::to_json), host.0.take())
}

#[test]
fn a_variable_is_evaluated_on_first_use_and_only_then() {
    let variables = [
        ("unused", "lookup.get('v1', 'Secret', 'a', 'b')"),
        ("n", "[1].map(x, x * lookup.get('v1', 'ConfigMap', 'a', 'known').n)[0]"),
    ];
    let (result, calls) = with_host(&variables, "[10, 20].map(x, variables.n + x)");
    assert_eq!(result.unwrap(), "[12,22]");
    assert_eq!(calls, [r#"ConfigMap Some("a") known"#]);
}

#[test]
fn a_variables_error_counts_where_it_is_read() {
    let variables = [("bad", "{}.x")];
    assert_eq!(with_host(&variables, "variables.bad || true").0.unwrap(), "true");
    let error = with_host(&variables, "variables.bad").0.unwrap_err();
    assert_eq!(error.to_string(), r#"composited variable "bad" fails to evaluate: no such key: x"#);
}

#[test]
fn a_missing_object_is_null_but_a_failed_look_up_is_never_forgiven() {
    assert_eq!(with_host(&[], "lookup.get('v1', 'ConfigMap', 'other')").0.unwrap(), "null");
    let (result, _) = with_host(&[], "lookup.get('v1', 'Secret', 'a') == null || true");
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Host);
}

#[test]
fn an_expression_can_afford_two_access_checks() {
    let check = "authorizer.serviceAccount('a', 'b').group('').resource('pods').namespace('n').check('get')";
    let (result, calls) = with_host(&[], &format!("[{check}.allowed(), {check}.reason()]"));
    assert_eq!(result.unwrap(), r#"[true,"why"]"#);
    assert_eq!(calls, [r#"Some(("a", "b")) get pods n"#; 2]);
    let (result, calls) = with_host(&[], &format!("[1, 2, 3].all(x, {check}.allowed()) || true"));
    assert_eq!((result.unwrap_err().kind(), calls.len()), (ErrorKind::CostLimit, 2));
}

#[test]
fn expressions_share_the_sessions_budget() {
    let mut compiler = Compiler::default();
    compiler.expression("lists.range(100).all(x, x >= 0)", SCOPE).unwrap();
    let bytes = compiler.finish().bytes;
    let arena = Arena::new();
    let host = JsonInputs(&[]);
    let mut session = Session::new(Program::new(&bytes).unwrap(), &host, &arena, 1000);
    assert!(session.evaluate(0).is_ok());
    assert_eq!(session.spent(), 612);
    assert_eq!(session.evaluate(0).unwrap_err().kind(), ErrorKind::Budget);
}

#[test]
fn a_cheap_expression_cannot_fill_the_memory() {
    for (step, end) in [(".map(x, x + x)", ""), (".map(x, [x, x])", ".flatten(99)")] {
        let error = evaluate(&format!("[[1]]{}{end}", step.repeat(40))).unwrap_err();
        assert!(error.contains("32 MiB"), "{error}");
    }
}
