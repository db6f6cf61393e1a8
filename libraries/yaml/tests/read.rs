use serde_json::{Value, json};
use tollgate_yaml::{Duplicates, Error, read};

fn documents(text: &str, duplicates: Duplicates) -> Result<Vec<(usize, Value)>, Error> {
    let mut documents = Vec::new();
    read(text, duplicates, |document| {
        documents.push((document.line, document.value));
        Some(0)
    })?;
    Ok(documents)
}

#[test]
fn scalars_merges_and_lines_are_those_of_kubectl() {
    let text = "a: &x {b: 0777}\nc: {<<: *x, d: on}\n---\n- 'no'";
    let first = json!({"a": {"b": 511}, "c": {"b": 511, "d": true}});
    assert_eq!(documents(text, Duplicates::Refused).unwrap(), [(1, first), (4, json!(["no"]))]);
}

#[test]
fn a_key_that_is_given_twice_is_refused_or_has_its_last_value() {
    assert_eq!(documents("a: 1\na: 2", Duplicates::Refused).unwrap_err().line, 2);
    assert_eq!(documents("a: 1\na: 2", Duplicates::LastWins).unwrap(), [(1, json!({"a": 2}))]);
}

#[test]
fn what_the_caller_keeps_is_no_longer_there_for_aliases() {
    let text = "1\n---\n[&x a, *x]";
    assert!(read(text, Duplicates::Refused, |_| Some(0)).is_ok());
    let error = read(text, Duplicates::Refused, |_| Some(usize::MAX)).unwrap_err();
    assert!(error.cause.contains("aliases"), "{error}");
    assert!(read(text, Duplicates::Refused, |_| None).is_ok());
}
