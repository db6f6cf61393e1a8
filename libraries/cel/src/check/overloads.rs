//! The types that each function takes and gives. They are those that the evaluator accepts.
//!
//! An overload is its parameters, the receiver first, and then `->` and its result. A parameter is
//! `dyn`, names joined by `|`, or `list(...)` of those. A result is a type's name, or one of these:
//!
//! | Result | Type |
//! |---|---|
//! | `same` | That of the first argument |
//! | `item` | The items of the first argument |
//! | `items` | The items of all the arguments |
//! | `held` | What the first argument holds, if it is an optional or a list of them |
//! | `flat` | The items of the first argument, at any depth |
//! | `list(...)`, `optional(...)` | One of those, wrapped |

/// Functions with the same overloads share a row. A method's name starts with a dot.
const TABLE: &[(&str, &str)] = &[
    ("== != .includes", "dyn dyn -> bool"),
    (
        "< <= > >=",
        "int|uint|double int|uint|double -> bool, string string -> bool, bool bool -> bool, \
         bytes bytes -> bool, duration duration -> bool, timestamp timestamp -> bool",
    ),
    ("!", "bool -> bool"),
    ("in", "dyn list|map -> bool"),
    (
        "+",
        "int int -> int, uint uint -> uint, double double -> double, string string -> string, \
         bytes bytes -> bytes, list list -> list(items), duration duration -> duration, \
         timestamp duration -> timestamp, duration timestamp -> timestamp",
    ),
    (
        "-",
        "int int -> int, uint uint -> uint, double double -> double, \
         duration duration -> duration, timestamp duration -> timestamp, \
         timestamp timestamp -> duration",
    ),
    ("* /", "int int -> int, uint uint -> uint, double double -> double"),
    ("%", "int int -> int, uint uint -> uint"),
    ("@negate", "int -> int, double -> double, duration -> duration"),
    ("size .size", "string|bytes|list|map -> int"),
    // Conversions
    ("dyn", "dyn -> dyn"),
    ("type", "dyn -> type"),
    ("string", "string|bytes|bool|int|uint|double|duration|timestamp|ip|cidr -> string"),
    ("bytes", "bytes|string -> bytes"),
    ("bool", "bool|string -> bool"),
    ("int", "int|uint|double|string|timestamp|duration -> int"),
    ("uint", "int|uint|double|string -> uint"),
    ("double", "int|uint|double|string -> double"),
    ("duration", "duration|string -> duration"),
    ("timestamp", "timestamp|int|string -> timestamp"),
    // Optionals
    ("optional.of optional.ofNonZeroValue", "dyn -> optional(same)"),
    ("optional.none", " -> optional(items)"),
    (".hasValue", "optional -> bool"),
    (".value", "optional -> held"),
    (".first .last", "list -> optional(item)"),
    ("optional.unwrap .unwrapOpt", "list(optional) -> list(held)"),
    // Strings and patterns
    (".startsWith .endsWith .contains matches .matches", "string string -> bool"),
    (".charAt", "string int -> string"),
    (".lowerAscii .upperAscii .trim strings.quote jsonpatch.escapeKey", "string -> string"),
    (".substring", "string int -> string, string int int -> string"),
    (".replace", "string string string -> string, string string string int -> string"),
    (".split .findAll", "string string -> list(string), string string int -> list(string)"),
    (".join", "list(string) -> string, list(string) string -> string"),
    (".format", "string list -> string"),
    (".find", "string string -> string"),
    ("format.named", "string -> optional(format)"),
    (".validate", "format string -> optional(list(string))"),
    // Lists and sets
    (".indexOf .lastIndexOf", "string string -> int, string string int -> int, list dyn -> int"),
    (".min .max", "list(int|uint|double|string|bool|bytes|duration|timestamp) -> item"),
    (".isSorted", "list(int|uint|double|string|bool|bytes|duration|timestamp) -> bool"),
    (".sort", "list(int|uint|double|string|bool|bytes|duration|timestamp) -> list(item)"),
    (".sum", "list(int|uint|double|duration) -> item"),
    (".slice", "list int int -> list(item)"),
    (".flatten", "list -> list(flat), list int -> list(flat)"),
    (".reverse .distinct", "list -> list(item)"),
    ("lists.range", "int -> list(int)"),
    ("sets.contains sets.intersects sets.equivalent", "list list -> bool"),
    // Time
    (
        ".getFullYear .getMonth .getDate .getDayOfMonth .getDayOfYear .getDayOfWeek",
        "timestamp -> int, timestamp string -> int",
    ),
    (
        ".getHours .getMinutes .getSeconds .getMilliseconds",
        "timestamp|duration -> int, timestamp string -> int",
    ),
    // Quantities and versions
    ("quantity", "string -> quantity"),
    ("isQuantity isIP ip.isCanonical isCIDR isURL", "string -> bool"),
    ("sign .asInteger", "quantity -> int"),
    (".isInteger", "quantity -> bool"),
    (".asApproximateFloat", "quantity -> double"),
    (".add .sub", "quantity quantity|int -> quantity"),
    ("semver", "string -> semver, string bool -> semver"),
    ("isSemver", "string -> bool, string bool -> bool"),
    (".major .minor .patch", "semver -> int"),
    (".isLessThan .isGreaterThan", "quantity quantity -> bool, semver semver -> bool"),
    (".compareTo", "quantity quantity -> int, semver semver -> int"),
    // Addresses
    ("ip", "string -> ip"),
    (".family", "ip -> int"),
    (
        ".isUnspecified .isLoopback .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast",
        "ip -> bool",
    ),
    ("cidr", "string -> cidr"),
    (".containsIP", "cidr ip|string -> bool"),
    (".containsCIDR", "cidr cidr|string -> bool"),
    (".ip", "cidr -> ip"),
    (".masked", "cidr -> cidr"),
    (".prefixLength", "cidr -> int"),
    ("url", "string -> url"),
    (".getScheme .getHost .getHostname .getPort .getEscapedPath", "url -> string"),
    (".getQuery", "url -> map(list(string))"),
    // The authorizer
    (".path", "Authorizer string -> PathCheck"),
    (".group", "Authorizer string -> GroupCheck"),
    (".serviceAccount", "Authorizer string string -> Authorizer"),
    (".resource", "GroupCheck string -> ResourceCheck"),
    (
        ".subresource .namespace .name .fieldSelector .labelSelector",
        "ResourceCheck string -> ResourceCheck",
    ),
    (".check", "PathCheck|ResourceCheck string -> Decision"),
    (".allowed .errored", "Decision -> bool"),
    (".reason .error", "Decision -> string"),
    // Look-ups
    ("lookup.get", "string string string -> dyn, string string string string -> dyn"),
    ("lookup.list", "string string -> list(dyn), string string string -> list(dyn)"),
    ("lookup.find", "string string string string -> list(dyn)"),
];

pub struct Overload {
    pub parameters: Vec<&'static str>,
    pub result: &'static str,
}

/// The overloads that take this many arguments. An embedder's own function has none.
pub fn of(function: &str, count: usize) -> Vec<Overload> {
    let row = TABLE.iter().find(|(names, _)| names.split(' ').any(|name| name == function));
    row.into_iter()
        .flat_map(|(_, overloads)| overloads.split(", "))
        .filter_map(|overload| overload.split_once(" -> "))
        .map(|(parameters, result)| Overload {
            parameters: parameters.split_terminator(' ').collect(),
            result,
        })
        .filter(|overload| overload.parameters.len() == count)
        .collect()
}

/// What a clause of `format` takes.
pub fn of_clause(letter: char) -> &'static str {
    match letter {
        'd' | 'o' => "int|uint",
        'b' => "int|uint|bool",
        'x' | 'X' => "int|uint|string|bytes",
        'f' | 'e' => "double",
        _ => "string|bool|bytes|int|uint|double|list|map|type|duration|timestamp|null",
    }
}
