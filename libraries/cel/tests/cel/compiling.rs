//! What is refused at compile time, and how it is shown.

use tollgate_cel::Compiler;

use crate::{SCOPE, compile, evaluate};

#[test]
fn an_error_shows_its_line_with_a_caret() {
    assert_eq!(
        compile("true &&\n  'é' == objct.kind\n  && true").unwrap_err(),
        "line 2, column 10: unknown variable `objct`; did you mean `object`?\n |   'é' == objct.kind\n |          ^"
    );
}

#[test]
fn each_mistake_is_named_at_its_place() {
    for (source, column, problem) in [
        ("1 +", 4, "expected a value, found the end"),
        ("object.a = 1", 10, "unexpected character `=`"),
        ("'open", 1, "not closed"),
        ("'a\\d'", 3, "invalid escape"),
        ("9223372036854775808", 1, "out of range"),
        ("namespace", 1, "reserved word"),
        ("'a'.startWith('b')", 5, "unknown function `startWith`"),
        ("math.abs(1)", 6, "unknown function `abs`"),
        ("lookup.list('v1', 'Pod')", 8, "unknown function `list`"),
        ("quantity('1').sign()", 15, "write `sign(x)`"),
        ("'a'.trim(1)", 5, "takes 0, not 1"),
        ("variables.later", 11, "unknown variable `variables.later`"),
        ("[1].all(x, true) && x", 21, "unknown variable `x`"),
        ("[1].all(1, true)", 9, "plain name"),
        ("has(object)", 1, "takes a field"),
        ("'a'.matches('(?=a)')", 13, "error parsing regexp"),
        ("duration('1d')", 10, "bad literal"),
        ("timestamp('today')", 11, "bad literal"),
        ("quantity('1GB')", 10, "bad literal"),
        ("'%d %d'.format([1])", 1, "index 1 out of range"),
        ("Pod{}", 1, "unknown type `Pod`"),
        ("JSONPatch{opp: 'add'}", 11, "no field `opp`"),
    ] {
        let error = compile(source).unwrap_err();
        assert!(
            error.contains(&format!("column {column}: ")) && error.contains(problem),
            "{error}"
        );
    }
}

#[test]
fn every_way_of_nesting_works_up_to_a_limit() {
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("dyn(", ")"),
        ("{'a':", "}"),
        ("false ? 1 : ", ""),
        ("", " + 1"),
        ("[1].map(x, ", ")"),
        ("optional.of(", ").value()"),
    ] {
        let nested = |levels| format!("{}1{}", open.repeat(levels), close.repeat(levels));
        assert_eq!(evaluate(&nested(245)).err(), None, "{open}{close}");
        assert!(evaluate(&nested(4000)).unwrap_err().contains("too deeply"), "{open}{close}");
    }
    assert!(evaluate(&"1||1&&1<1+1*(".repeat(4000)).unwrap_err().contains("too deeply"));
    assert!(evaluate(&format!("object{}", ".a".repeat(499))).unwrap_err().contains("no such key"));
}

#[test]
fn a_long_chain_is_limited_only_by_the_size_of_the_source() {
    let chain = |length| vec!["true"; length].join(" && ");
    assert_eq!(evaluate(&chain(12_000)).unwrap(), "true");
    assert!(evaluate(&chain(13_000)).unwrap_err().contains("100,000 characters"));
}

#[test]
fn variables_count_towards_the_depth_of_what_reads_them() {
    let mut compiler = Compiler::default();
    compiler.variable("v", "1", SCOPE).unwrap();
    let error = (0..1000).find_map(|_| compiler.variable("v", "variables.v + 1", SCOPE).err());
    assert!(error.unwrap().to_string().contains("too deeply"));
}
