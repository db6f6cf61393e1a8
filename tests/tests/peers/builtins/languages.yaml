# Texts for the builtins that read a language of their own. Some of each are wrong on purpose.
schemas:
  - {type: [string, "null"]}
  - {type: integer, minimum: 2, exclusiveMaximum: 7, multipleOf: 2}
  - {maximum: 7, exclusiveMaximum: true, multipleOf: 0.1}
  - {minLength: 2, maxLength: 3, pattern: '^\w'}
  - {enum: [1, a, {a: 1}]}
  - {const: [1, 1]}
  - {required: [a, z], properties: {a: {type: string}}, maxProperties: 1}
  - {additionalProperties: false, patternProperties: {^b: {type: object}}}
  - {propertyNames: {const: a}, dependencies: {a: [c]}}
  - {items: {type: string}, uniqueItems: true, minItems: 3}
  - {items: [true], additionalItems: false, contains: {minimum: 5}}
  - {anyOf: [{type: boolean}, {required: [z]}], not: {type: string}}
  - {oneOf: [{type: number}, {minimum: 2}], allOf: [{maximum: 5}]}
  - {if: {type: number}, then: {maximum: 1}, else: false}
  - {definitions: {a: {items: {$ref: "#/definitions/a"}, maxItems: 1}}, $ref: "#/definitions/a"}
  - {type: text}
  - {minLength: -1}
  - {required: 1}
documents: ["1", "7", "0.35", '"a"', '"été!"', "null", "true", "[1, 1]", "[[1, 2]]", '{"a": 1}', '{"a": "x", "b": []}', "{"]
formats: [date, time, date-time, hostname, email, ipv4, ipv6, uri, uri-reference, uuid, regex, json-pointer, other]
formatted: ["2024-02-29", "2023-02-29", "10:00:00Z", "2024-02-29T10:00:00+01:00", a.example, a@b.example, 10.0.0.1, "::1", "a://b", /a~0, "(", 00000000-0000-4000-8000-000000000000, ""]
variables: {list: [1, x, null], map: {b: 1, a: []}, text: s, nothing: null, zero: 0, flag: true}
templates:
  - "{{.list}} {{.map}} {{.text}} {{.absent}} {{.absent.more}} {{.nothing}} {{$.flag}} {{1.50}} {{0x10}} {{'a'}}"
  - "a {{- /* b */ -}} c {{if .zero}}d{{else if .flag}}e{{end}} {{with .map.a}}f{{else with .text}}{{.}}{{else}}g{{end}}"
  - "{{range $at, $it := .list}}{{$at}}={{$it}} {{end}}{{range $k, $_ := .map}}{{$k}}{{end}}{{range .absent}}a{{else}}b{{end}}"
  - "{{$n := 0}}{{range 9}}{{if eq . 1 2}}{{continue}}{{end}}{{if gt . 4}}{{break}}{{end}}{{$n = .}}{{end}}{{$n}}"
  - '{{printf "%v %5s %d %q %t %03d %s" .zero .text .zero .text .flag 7 .absent}} {{print 1 2 "a" .zero}} {{println "\té" 1}}'
  - '{{.text | len}} {{index .map "b"}} {{(index . "map").b}} {{slice .list 1}} {{or .absent "x"}} {{and .flag .nothing | not}}'
  - '{{html "<a&''>"}} {{js "<=\"é"}} {{urlquery "a b" 1}} {{eq .zero "0"}} {{ne .absent 1}} {{lt "a" .text}}'
  - '{{define "a"}}[{{.}}]{{end}}{{template "a" .text}}{{template "a"}}{{block "b" .flag}}{{.}}{{end}}'
  - "{{.nothing.more}}"
  - "{{eq .zero 0}}"
  - "{{if .flag}}"
  - "{{upper .text}}"
  - "{{$unknown}}"
  - "{{index .list 3}}"
graphSchemas:
  - |
    "Root" type Query implements I @x(a: 1) { a(x: Int = 1, y: In): [T!] u: U }
    interface I { u: U } type T { b: String! e: E s: S } enum E { A B } union U = T scalar S
    input In { a: [Int] } directive @x(a: Int) repeatable on OBJECT | FIELD
    schema { query: Query } extend type T { c: Int }
  - "type T { b: Int }"
  - "type Query { a: Missing }"
  - "type {"
  - "type Query { a: Int a: Int }"
  - "type Query implements I { a: Int } interface I { a: Int! }"
  - "type Query { a(x: Query): Int }"
  - "type Query @skip(if: true) { a: Int }"
  - "union U = Int"
  - "enum E { true }"
  - "extend type Query { a: Int } extend schema { mutation: Query }"
  - "\"\"\"\n  Two\n    lines\n\"\"\" type Query { a(x: [Float!] = [-1.5e3], y: ID = \"\\u00e9\"): Int }"
graphQueries:
  - "query Q($v: Int = 2) { z: a(x: $v, y: {a: [1, null]}) @x { b e } }"
  - "{ u { ...F ... on T { c } } } fragment F on T { b }"
  - '{ a(x: "s", f: 1.5, g: true, h: A) { b } }'
  - "{ a }"
  - "{ a { b"
  - "{ a { b: e b } }"
  - "{ a(x: 1) { b } a(x: 2) { b } }"
  - "{ a { b } a { e __typename } }"
  - "query ($v: String) { a(x: $v) { b } }"
  - "query ($v: Int) { a { b } }"
  - "query ($v: Boolean = true) { a { b @skip(if: $v) } }"
  - "{ a(x: $v) { b } }"
  - "{ a(y: {b: 1}) { b } }"
  - "{ a { ...F } } fragment F on T { b ...F }"
  - "{ a { b } } fragment F on T { b }"
  - "{ a { ... on Query { __typename } } }"
  - "{ __typename } { __typename }"
  - "mutation { a }"
  - "fragment F($v: Int = 1) on T { b }"
  - "{ __schema { types { fields { type { fields { name } } } } } }"
  - "{ __schema { types { fields { type { fields { type { fields { name } } } } } } } }"
  - "{ a(x: 01) { b } }"
modules:
  - |
    # A comment
    package a["b-c"]
    import rego.v1
    import data.x as y
    default p := false
    p if { # Another
      some x in input.a[_]
      not x.b == 1 + 2 * -3 with input as {} with data.a as [1,]
    }
    q contains {"b": 1, "a": {2, 1}} if every k, v in set() { k; v = null }
    r[x] if { some x, y; x := {a | a := 1}; y := {a: b | a := `\`}; 1, 2 in [x | y] }
    f(_, 1) := [y | y := input] if false else if { true } else = 3
    a.b.c := $"a{x}b\{{1}" if (1 | 2) & 3
    a.b contains f(1).c[0] if contains("a", "b")
    g(1)
    h if {1} {2}
    #
    i.j := 1 if input else := 2
    default k.l(_) := 1
    m.n := 1
  - "package a\nimport future.keywords.not\np if { not x; not { y; z } }"
  - "package a\np { true }"
  - "package a\np[1]"
  - "package a\np if {1, 2}"
  - "package a\nimport other"
  - "p := 1"
  - ""
