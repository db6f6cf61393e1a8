//! Compares seeded, generated rules with `opa eval`. `REGO_SEEDS` asks for more of them.

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tollgate_rego::Version;

use crate::support::{Cluster, opa, opa_eval, seeds, term_as_json, value_of};

const NUMBERS: &[&str] = &[
    "0",
    "1",
    "2",
    "3",
    "-1",
    "7",
    "16",
    "1000",
    "-2500",
    "0.5",
    "2.5",
    "-3.75",
    "0.1",
    "7e3",
    "1.5e-7",
    "1234567.5",
    "9007199254740993",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551617",
    "1152921504606846976000",
    "1e30",
];
const STRINGS: &[&str] = &[
    "",
    "a",
    "b",
    "ab",
    "a,b,,c",
    " padded\t",
    "Größe İß",
    "100Mi",
    "12",
    "-0.25",
    "1e2",
    "007",
    "registry.io/shop/app:1.2",
    "日本語",
    "a.b.c",
    "<\"q\">\n",
    "[1, 2]",
    "{\"b\": 1, \"a\": [null]}",
    "[1,]",
    "YWJj",
    "YQ",
    "a/b",
];
const PATTERNS: &[&str] = &[
    "^[0-9]+$",
    "a|b",
    r"\d+",
    r"(\w)(\w)?",
    "(?i)GR",
    "",
    "[",
    r"\Qa.b\E",
    ",",
    "^.{3}$",
    r"\s*",
];
const GLOBS: &[&str] =
    &["*", "**", "a.*", "a.*.c", "?", "{a,b}*", "[a-c]b", "[!a]", "reg*/**", "a\\.b*"];
const FORMATS: &[&str] =
    &["%v", "%s and %v", "%d", "%5v|%-5v|", "%q", "%.2f", "%x", "%+v", "100%%", "%v %v %v", "%t"];

/// Each `$` and a letter is a term of that sort.
const OF_NUMBER: &[&str] = &[
    "$n + $n",
    "$n - $n",
    "$n * $n",
    "$n / $n",
    "$n % $n",
    "abs($n)",
    "round($n)",
    "ceil($n)",
    "floor($n)",
    "count($*)",
    "to_number($s)",
    "to_number($*)",
    "indexof($s, $s)",
    "max([$n, $n])",
    "sum([$i, 0.5, $n])",
    "product([$n, $n])",
    "bits.and($n, $n)",
    "bits.xor($n, $i)",
    "bits.lsh($n, $i)",
    "bits.rsh($n, $i)",
    "strings.count($s, $s)",
];
const OF_STRING: &[&str] = &[
    "concat($s, [$s, $s])",
    "concat($s, $e)",
    "lower($s)",
    "upper($s)",
    "replace($s, $s, $s)",
    "substring($s, $i, $i)",
    "trim($s, $s)",
    "trim_left($s, $s)",
    "trim_right($s, $s)",
    "trim_prefix($s, $s)",
    "trim_suffix($s, $s)",
    "trim_space($s)",
    "sprintf($f, [$*])",
    "sprintf($f, [$*, $*])",
    "format_int($n, 16)",
    "format_int($n, 10)",
    "type_name($*)",
    "strings.reverse($s)",
    "strings.replace_n({\"a\": $s, \"\": \"-\", \"ab\": $s}, base64.encode($s))",
    "strings.replace_n({\"a\": $s, \"ab\": $s, \"本\": $s}, $s)",
    "json.marshal([$s, $i, $b, {$s: null}])",
    "base64.encode($s)",
    "base64url.encode($s)",
    "regex.replace($s, $p, \"<$1>\")",
    "glob.quote_meta($g)",
];
const OF_BOOLEAN: &[&str] = &[
    "$* == $*",
    "$* != $*",
    "$* < $*",
    "$n <= $n",
    "$s > $s",
    "$* in $*",
    "($*, $* in $*)",
    "contains($s, $s)",
    "startswith($s, $s)",
    "endswith($s, $s)",
    "regex.match($p, $s)",
    "regex.is_valid($p)",
    "glob.match($g, [], $s)",
    "glob.match($g, [\"/\"], $s)",
    "any($a)",
    "all($a)",
    "is_number($*)",
    "is_set($*)",
    "json.is_valid($s)",
    "base64.is_valid($s)",
    "object.subset($o, $o)",
    "object.subset($e, $e)",
    "strings.any_prefix_match([$s, $s], $s)",
    "strings.any_suffix_match($s, {$s, $s})",
];
const OF_ARRAY: &[&str] = &[
    "[$*, $*]",
    "[$s, $s, $s]",
    "split($s, $s)",
    "sort($a)",
    "sort($e)",
    "array.concat($a, $a)",
    "array.slice($a, $i, $i)",
    "array.reverse($a)",
    "array.flatten($a)",
    "numbers.range($i, $i)",
    "indexof_n($s, $s)",
    "regex.split($p, $s)",
    "regex.find_n($p, $s, $i)",
    "json.unmarshal($s)",
    "regex.find_all_string_submatch_n($p, $s, -1)",
    "[[#k, #v] | #v := $c[#k]]",
    "[#v | some #v in $c; not #v == $*]",
    "[#v | #v > $*; #v = $c[_]]",
    "[#k | [#k, 1] = $c[_]]",
    "[[#k, #v] | walk($c, [#k, #v])]",
    "[#v | {\"a\": #v} := $c]",
    "[1 | not $c[$*]]",
    "[1 | not is_string($c[$*])]",
    "[1 | not $c[$c[$*]] == $*]",
    "[1 | not [$c.a] = [$*]]",
    "[1 | every #k, #v in $* { #k != #v }]",
    "[#v | #v := half($*)]",
    "[1 | not half($c[$i])]",
    "[#v | [#v, #k] = [#k, $*]]",
    "[#v | #v := given with input.a as $*]",
];
const OF_SET: &[&str] = &[
    "{$*, $*}",
    "{$s, $s, $s}",
    "$e | $e",
    "$e & $e",
    "$e - $e",
    "union({$e, $e})",
    "intersection({$e, $e})",
    "object.keys($o)",
    "{#v | #v := $c[_]}",
    "{#k | $c[#k]}",
];
const OF_OBJECT: &[&str] = &[
    "{\"a\": $*, \"b\": $*}",
    "{$s: $*}",
    "object.union({$i: $*}, {\"a\": $o})",
    "object.union($o, $o)",
    "object.remove($o, $c)",
    "object.filter($o, [$s, \"a\"])",
    "object.union_n([$o, $o, $o])",
    "json.remove($o, [$s, \"a/a\"])",
    "json.filter($o, [\"a/b\", \"b/0\"])",
    "{#k: #v | some #k, #v in $c}",
    "object.get($o, $s, $*)",
    "object.get($o, [\"a\", $*], $o)",
    "json.patch($o, [{\"op\": \"add\", \"path\": \"/b/0\", \"value\": $*}])",
];

const PRELUDE: &str = "package t
import future.keywords
half(x) := x / 2 if x > 2 else := false if is_string(x)
default given := null
given := input.a
";

struct Generator {
    rng: Rng,
    variables: usize,
}

impl Generator {
    fn pick<'t>(&mut self, choices: &[&'t str]) -> &'t str {
        choices[self.rng.usize(..choices.len())]
    }

    fn term(&mut self, sort: char, depth: usize) -> String {
        let quoted = |text: &str| Json::from(text).to_string();
        let sort = match sort {
            'i' => return self.rng.i32(-1..5).to_string(),
            'p' => return quoted(self.pick(PATTERNS)),
            'g' => return quoted(self.pick(GLOBS)),
            'f' => return quoted(self.pick(FORMATS)),
            _ if sort == '*' || self.rng.u8(..25) == 0 => {
                self.rng.choice(['n', 's', 'b', 'a', 'e', 'o']).unwrap()
            }
            'c' => self.rng.choice(['a', 'e', 'o']).unwrap(),
            _ => sort,
        };
        let (forms, leaves): (_, &[&str]) = match sort {
            'n' => (OF_NUMBER, NUMBERS),
            's' => (OF_STRING, STRINGS),
            'b' => (OF_BOOLEAN, &["true", "false", "null"]),
            'a' => (OF_ARRAY, &["[]", "[1, 2, 1]", "[[0, 1], [\"a\", 1], 2]", "[true, false]"]),
            'e' => (OF_SET, &["set()", "{1, \"a\"}", "{\"b\", \"a\"}", "{{}, set(), [], false}"]),
            _ => (
                OF_OBJECT,
                &["{}", "{\"a\": 1}", "{\"b\": [1, 2], \"a\": {\"a\": 0, \"b\": false}}"],
            ),
        };
        if depth == 0 {
            let leaf = self.pick(leaves);
            return if sort == 's' { quoted(leaf) } else { leaf.into() };
        }
        self.variables += 1;
        let form = self.pick(forms).replace('#', &format!("x{}", self.variables));
        let mut pieces = form.split('$');
        let mut term = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (sort, rest) = piece.split_at(1);
            let depth = self.rng.usize(..depth);
            match sort {
                "1" => term += "$1",
                // This hides the type from the type checker, so that wrong types are tried too.
                _ => {
                    term += &format!(
                        "object.get({{0: ({})}}, 0, 0)",
                        self.term(sort.parse().unwrap(), depth)
                    )
                }
            }
            term += rest;
        }
        term
    }
}

#[test]
fn generated_rules_have_the_values_that_opa_gives() {
    const RULES: usize = 600;
    let Some(opa) = opa() else { return };

    let mut differences = Vec::new();
    let mut defined = 0;
    for seed in 0..seeds() {
        let mut generator = Generator { rng: Rng::with_seed(seed as u64), variables: 0 };
        let terms: Vec<_> = (0..RULES).map(|index| generator.term('*', 1 + index % 3)).collect();
        // Printing shows each number's digits, and tells a set from an array.
        let rule = |(index, term)| format!("r{index} := sprintf(\"%v\", [[({term})]])\n");
        let module = PRELUDE.to_owned() + &terms.iter().enumerate().map(rule).collect::<String>();
        let modules = (&[module.as_str()][..], Version::V0);
        let theirs =
            opa_eval(&opa, modules, &json!({}), "data.t").unwrap_or_else(|why| panic!("{why}"));
        let ours = value_of(modules, "t", (None, "{}"), &Cluster::default());
        let ours = term_as_json(&ours.unwrap_or_else(|why| panic!("{why}")).unwrap());
        for (index, term) in terms.iter().enumerate() {
            let [ours, theirs] = [&ours, &theirs].map(|all| &all[format!("r{index}")]);
            defined += usize::from(!theirs.is_null());
            if ours != theirs {
                differences.push(format!("{term}\n  ours {ours}\n  OPA's {theirs}"));
            }
        }
    }
    differences.sort_by_key(String::len);
    let shown = differences[..differences.len().min(40)].join("\n");
    assert!(differences.is_empty(), "{} differ:\n{shown}", differences.len());
    assert!(defined > seeds() * RULES / 2, "{defined}");
}
