//! Every builtin of OPA 1.17, with its signature and who computes it.

use base64::alphabet::{STANDARD, URL_SAFE};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine};

use super::encoding::{decode, padded, text};
use super::strings::{trim_left, trim_right, trimmed};
use super::{
    Body, Builtin, Call, Outcome, collections, glob, graphs, numbers, paths, regex, strings,
};
use crate::value::Value;

const fn pure(
    name: &'static str,
    signature: &'static str,
    run: for<'c, 'a> fn(&Call<'c, 'a>) -> Outcome<'a>,
) -> Builtin {
    Builtin { name, signature, body: Body::Pure(run) }
}

const fn rare(name: &'static str, signature: &'static str) -> Builtin {
    Builtin { name, signature, body: Body::Rare }
}

const fn special(name: &'static str, signature: &'static str, body: Body) -> Builtin {
    Builtin { name, signature, body }
}

const NETWORKED: Body = Body::Refused("a policy has no network");
const RANDOM: Body = Body::Refused("a verdict must not be random");
const OF_OPA: Body = Body::Refused("it tells of OPA itself");
/// The compiler replaces each call, so only a `with` could still reach one.
const CONSTANT: Body = Body::Refused("only a call of it has a value");

fn is_true(value: &Value) -> bool {
    matches!(value, Value::Bool(true))
}

fn is<'a>(call: &Call<'_, 'a>, type_name: &str) -> Outcome<'a> {
    Some((call[0].type_name() == type_name).into())
}

fn cast<'a>(call: &Call<'_, 'a>, type_name: &str) -> Outcome<'a> {
    (call[0].type_name() == type_name).then(|| call[0].clone())
}

pub static BUILTINS: &[Builtin] = &[
    // Operators
    pure("equal", "* * > b", |call| Some((call[0] == call[1]).into())),
    pure("neq", "* * > b", |call| Some((call[0] != call[1]).into())),
    pure("lt", "* * > b", |call| Some((call[0] < call[1]).into())),
    pure("lte", "* * > b", |call| Some((call[0] <= call[1]).into())),
    pure("gt", "* * > b", |call| Some((call[0] > call[1]).into())),
    pure("gte", "* * > b", |call| Some((call[0] >= call[1]).into())),
    pure("plus", "n n > n", |call| numbers::add(&call[0], &call[1])),
    pure("mul", "n n > n", |call| numbers::multiply(&call[0], &call[1])),
    pure("div", "n n > n", |call| numbers::divide(&call[0], &call[1])),
    pure("rem", "n n > n", |call| numbers::remainder(&call[0], &call[1])),
    pure("minus", "ne ne > ne", collections::minus),
    pure("and", "e e > e", |call| collections::intersection(&call.to_vec())),
    pure("or", "e e > e", |call| collections::union(&call.to_vec())),
    pure("internal.member_2", "* * > b", collections::has_member),
    pure("internal.member_3", "* * * > b", collections::has_entry),
    // Numbers
    pure("abs", "n > n", numbers::abs),
    pure("ceil", "n > n", numbers::ceil),
    pure("floor", "n > n", numbers::floor),
    pure("round", "n > n", numbers::round),
    pure("sum", "a(n)e(n) > n", numbers::sum),
    pure("product", "a(n)e(n) > n", numbers::product),
    pure("format_int", "n n > s", numbers::format_int),
    pure("to_number", "0bns > n", numbers::to_number),
    pure("numbers.range", "n n > a(n)", numbers::range),
    pure("numbers.range_step", "n n n > a(n)", numbers::range),
    pure("bits.negate", "n > n", numbers::negate_bits),
    pure("bits.and", "n n > n", |call| numbers::bitwise(call, |a, b| a & b)),
    pure("bits.or", "n n > n", |call| numbers::bitwise(call, |a, b| a | b)),
    pure("bits.xor", "n n > n", |call| numbers::bitwise(call, |a, b| a ^ b)),
    pure("bits.lsh", "n n > n", |call| numbers::shift(call, |a, b| a << b)),
    pure("bits.rsh", "n n > n", |call| numbers::shift(call, |a, b| a >> b)),
    // Arrays and sets
    pure("count", "saoe > n", collections::count),
    pure("sort", "ae > a", collections::sort),
    pure("max", "ae > *", |call| call[0].items()?.iter().max().cloned()),
    pure("min", "ae > *", |call| call[0].items()?.iter().min().cloned()),
    pure("all", "ae > b", |call| Some(call[0].items()?.iter().all(is_true).into())),
    pure("any", "ae > b", |call| Some(call[0].items()?.iter().any(is_true).into())),
    pure("array.concat", "a a > a", |call| {
        Some(Value::array([call[0].as_array()?, call[1].as_array()?].concat()))
    }),
    pure("array.flatten", "a > a", collections::flatten),
    pure("array.reverse", "a > a", |call| {
        Some(Value::array(call[0].as_array()?.iter().rev().cloned()))
    }),
    pure("array.slice", "a n n > a", collections::slice),
    pure("intersection", "e(e) > e", |call| collections::of_sets(call, collections::intersection)),
    pure("union", "e(e) > e", |call| collections::of_sets(call, collections::union)),
    pure("set_diff", "e e > e", collections::difference),
    // Objects and graphs
    pure("object.get", "o * * > *", collections::get),
    pure("object.keys", "o > e", collections::keys),
    pure("object.filter", "o aoe > *", |call| collections::select(call, true)),
    pure("object.remove", "o aoe > *", |call| collections::select(call, false)),
    pure("object.subset", "aoe aoe > *", collections::subset),
    pure("object.union", "o o > *", |call| collections::union_of_objects(&call.to_vec())),
    pure("object.union_n", "a(o) > *", |call| collections::union_of_objects(call[0].as_array()?)),
    pure("json.filter", "o a(sa)e(sa) > *", |call| paths::select(call, true)),
    pure("json.remove", "o a(sa)e(sa) > *", |call| paths::select(call, false)),
    pure("json.patch", "* a(o(op=s,path=*,*:*)) > *", paths::patch),
    pure("walk", "* > [a,*]", graphs::walk),
    pure("graph.reachable", "o(*:ae) ae > e", graphs::reachable),
    pure("graph.reachable_paths", "o(*:ae) ae > e(a)", graphs::reachable_paths),
    // Types
    pure("type_name", "* > s", |call| Some(call[0].type_name().into())),
    pure("is_null", "* > b", |call| is(call, "null")),
    pure("is_boolean", "* > b", |call| is(call, "boolean")),
    pure("is_number", "* > b", |call| is(call, "number")),
    pure("is_string", "* > b", |call| is(call, "string")),
    pure("is_array", "* > b", |call| is(call, "array")),
    pure("is_object", "* > b", |call| is(call, "object")),
    pure("is_set", "* > b", |call| is(call, "set")),
    pure("cast_null", "* > 0", |call| cast(call, "null")),
    pure("cast_boolean", "* > b", |call| cast(call, "boolean")),
    pure("cast_string", "* > s", |call| cast(call, "string")),
    pure("cast_object", "* > o", |call| cast(call, "object")),
    pure("cast_array", "* > a", |call| Some(Value::array(call[0].items()?.to_vec()))),
    pure("cast_set", "* > e", |call| Some(Value::set(call[0].items()?.to_vec()))),
    // Strings
    pure("internal.template_string", "> s", |call| {
        Some(strings::printed(call.arguments, "").into())
    }),
    pure("concat", "s a(s)e(s) > s", strings::concat),
    pure("lower", "s > s", strings::lower),
    pure("upper", "s > s", strings::upper),
    pure("replace", "s s s > s", strings::replace),
    pure("split", "s s > a(s)", strings::split),
    pure("sprintf", "s a > s", strings::sprintf),
    pure("substring", "s n n > s", strings::substring),
    pure("contains", "s s > b", |call| Some(call.str(0)?.contains(call.str(1)?).into())),
    pure("startswith", "s s > b", |call| Some(call.str(0)?.starts_with(call.str(1)?).into())),
    pure("endswith", "s s > b", |call| Some(call.str(0)?.ends_with(call.str(1)?).into())),
    pure("indexof", "s s > n", strings::index_of),
    pure("indexof_n", "s s > a(n)", strings::indexes_of),
    pure("strings.any_prefix_match", "sa(s)e(s) sa(s)e(s) > b", strings::any_prefix_match),
    pure("strings.any_suffix_match", "sa(s)e(s) sa(s)e(s) > b", strings::any_suffix_match),
    pure("strings.count", "s s > n", |call| {
        Some(call.str(0)?.matches(call.str(1)?).count().into())
    }),
    pure("strings.replace_n", "o(s:s) s > s", strings::replace_many),
    pure("strings.reverse", "s > s", |call| {
        Some(call.str(0)?.chars().rev().collect::<String>().into())
    }),
    pure("trim", "s s > s", |call| {
        trimmed(call, |text, cut| trim_left(trim_right(text, cut), cut))
    }),
    pure("trim_left", "s s > s", |call| trimmed(call, trim_left)),
    pure("trim_right", "s s > s", |call| trimmed(call, trim_right)),
    pure("trim_prefix", "s s > s", |call| {
        trimmed(call, |text, it| text.strip_prefix(it).unwrap_or(text))
    }),
    pure("trim_suffix", "s s > s", |call| {
        trimmed(call, |text, it| text.strip_suffix(it).unwrap_or(text))
    }),
    pure("trim_space", "s > s", |call| Some(Value::String(call.text(0)?.part(str::trim)))),
    // Patterns
    pure("re_match", "s s > b", regex::matches),
    pure("regex.match", "s s > b", regex::matches),
    pure("regex.is_valid", "s > b", regex::is_valid),
    pure("regex.split", "s s > a(s)", regex::split),
    pure("regex.find_n", "s s n > a(s)", regex::find),
    pure("regex.find_all_string_submatch_n", "s s n > a(a(s))", regex::find_groups),
    pure("regex.replace", "s s s > s", regex::replace),
    pure("glob.match", "s 0a(s) s > b", glob::matches),
    pure("glob.quote_meta", "s > s", glob::quote),
    // Encodings
    pure("json.marshal", "* > s", |call| Some(call[0].to_json().into())),
    pure("json.unmarshal", "s > *", |call| Value::from_json(call.text(0)?.clone())),
    pure("json.is_valid", "s > b", |call| {
        Some(call.str(0).and_then(Value::from_json).is_some().into())
    }),
    pure("base64.encode", "s > s", |call| Some(BASE64_STANDARD.encode(call.str(0)?).into())),
    pure("base64.decode", "s > s", |call| Some(text(&decode(call.str(0)?, &STANDARD)?).into())),
    pure("base64.is_valid", "s > b", |call| {
        Some(call.str(0).and_then(|it| decode(it, &STANDARD)).is_some().into())
    }),
    pure("base64url.encode", "s > s", |call| Some(BASE64_URL_SAFE.encode(call.str(0)?).into())),
    pure("base64url.encode_no_pad", "s > s", |call| {
        Some(BASE64_URL_SAFE_NO_PAD.encode(call.str(0)?).into())
    }),
    pure("base64url.decode", "s > s", |call| {
        Some(text(&decode(&padded(call.str(0)?), &URL_SAFE)?).into())
    }),
    // Annotations
    special("rego.metadata.chain", "> a", CONSTANT),
    special("rego.metadata.rule", "> *", CONSTANT),
    // As in Gatekeeper, a note goes nowhere.
    pure("trace", "s > b", |call| call.str(0).map(|_| true.into())),
    // Those that need the evaluator or the host
    special("print", "> *", Body::Print),
    special("time.now_ns", "> n", Body::Now),
    rare("crypto.hmac.equal", "s s > b"),
    rare("crypto.hmac.md5", "s s > s"),
    rare("crypto.hmac.sha1", "s s > s"),
    rare("crypto.hmac.sha256", "s s > s"),
    rare("crypto.hmac.sha512", "s s > s"),
    rare("crypto.md5", "s > s"),
    rare("crypto.parse_private_keys", "s > a(o(s:*))"),
    rare("crypto.sha1", "s > s"),
    rare("crypto.sha256", "s > s"),
    rare("crypto.x509.parse_and_verify_certificates", "s > [b,a(o(s:*))]"),
    rare("crypto.x509.parse_and_verify_certificates_with_options", "s o(s:*) > [b,a(o(s:*))]"),
    rare("crypto.x509.parse_certificate_request", "s > o(s:*)"),
    rare("crypto.x509.parse_certificates", "s > a(o(s:*))"),
    rare("crypto.x509.parse_keypair", "s s > o(s:*)"),
    rare("crypto.x509.parse_rsa_private_key", "s > o(s:*)"),
    rare("graphql.is_valid", "so so > b"),
    rare("graphql.parse", "so so > [o,o]"),
    rare("graphql.parse_and_verify", "so so > [b,o,o]"),
    rare("graphql.parse_query", "s > o"),
    rare("graphql.parse_schema", "s > o"),
    rare("graphql.schema_is_valid", "so > b"),
    rare("hex.decode", "s > s"),
    rare("hex.encode", "s > s"),
    rare("io.jwt.decode", "s > [o,o,s]"),
    rare("io.jwt.decode_verify", "s o(s:*) > [b,o,o]"),
    rare("io.jwt.encode_sign", "o(s:*) o(s:*) o(s:*) > s"),
    rare("io.jwt.encode_sign_raw", "s s s > s"),
    rare("io.jwt.verify_eddsa", "s s > b"),
    rare("io.jwt.verify_es256", "s s > b"),
    rare("io.jwt.verify_es384", "s s > b"),
    rare("io.jwt.verify_es512", "s s > b"),
    rare("io.jwt.verify_hs256", "s s > b"),
    rare("io.jwt.verify_hs384", "s s > b"),
    rare("io.jwt.verify_hs512", "s s > b"),
    rare("io.jwt.verify_ps256", "s s > b"),
    rare("io.jwt.verify_ps384", "s s > b"),
    rare("io.jwt.verify_ps512", "s s > b"),
    rare("io.jwt.verify_rs256", "s s > b"),
    rare("io.jwt.verify_rs384", "s s > b"),
    rare("io.jwt.verify_rs512", "s s > b"),
    rare("json.marshal_with_options", "* o(indent=s,prefix=s,pretty=b,s:*) > s"),
    rare("json.match_schema", "so so > [b,a(o(desc=s,error=s,field=s,type=s))]"),
    rare("json.verify_schema", "so > [b,0s]"),
    rare("net.cidr_contains", "s s > b"),
    rare("net.cidr_contains_matches", "sa(sa)o(s:sa)e(sa) sa(sa)o(s:sa)e(sa) > e([*,*])"),
    rare("net.cidr_expand", "s > e(s)"),
    rare("net.cidr_intersects", "s s > b"),
    rare("net.cidr_is_valid", "s > b"),
    rare("net.cidr_merge", "a(s)e(s) > e(s)"),
    rare("net.cidr_overlap", "s s > b"),
    rare("providers.aws.sign_req", "o(s:*) o(s:*) n > o"),
    rare("regex.globs_match", "s s > b"),
    rare("regex.template_match", "s s s s > b"),
    rare("rego.parse_module", "s s > o(s:*)"),
    rare("semver.compare", "s s > n"),
    rare("semver.is_valid", "* > b"),
    rare("strings.render_template", "s o(s:*) > s"),
    rare("time.add_date", "n n n n > n"),
    rare("time.clock", "n[n,s] > [n,n,n]"),
    rare("time.date", "n[n,s] > [n,n,n]"),
    rare("time.diff", "n[n,s] n[n,s] > [n,n,n,n,n,n]"),
    rare("time.format", "n[n,s][n,s,s] > s"),
    rare("time.parse_duration_ns", "s > n"),
    rare("time.parse_ns", "s s > n"),
    rare("time.parse_rfc3339_ns", "s > n"),
    rare("time.weekday", "n[n,s] > s"),
    rare("units.parse", "s > n"),
    rare("units.parse_bytes", "s > n"),
    rare("uri.is_valid", "s > b"),
    rare("uri.parse", "s > o(s:s)"),
    rare("urlquery.decode", "s > s"),
    rare("urlquery.decode_object", "s > o(s:a(s))"),
    rare("urlquery.encode", "s > s"),
    rare("urlquery.encode_object", "o(s:sa(s)e(s)) > s"),
    rare("uuid.parse", "s > o(s:*)"),
    rare("yaml.is_valid", "s > b"),
    rare("yaml.marshal", "* > s"),
    rare("yaml.unmarshal", "s > *"),
    // Gatekeeper's
    special("external_data", "* > *", Body::ExternalData),
    // Refused at load
    special("http.send", "o(s:*) > o", NETWORKED),
    special("net.lookup_ip_addr", "s > e(s)", NETWORKED),
    special("rand.intn", "s n > n", RANDOM),
    special("uuid.rfc4122", "s > s", RANDOM),
    special("opa.runtime", "> o(s:*)", OF_OPA),
];
