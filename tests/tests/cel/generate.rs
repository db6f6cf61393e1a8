//! Random policies and pods for the differential test. Many expressions err on many of the pods.

use fastrand::Rng;
use serde_json::{Value, json};

const TESTS: [&str; 22] = [
    "has(object.metadata.labels.team)",
    "object.metadata.labels.team == 'shop'",
    "object.metadata.annotations['note'].size() > 2",
    "object.metadata.labels[?'team'].orValue('none').startsWith('s')",
    "object.spec.containers.all(c, c.image.matches('^registry\\\\.example\\\\.com/'))",
    "object.spec.containers.exists(c, c.securityContext.privileged)",
    "object.spec.containers.exists_one(c, c.image.endsWith(':latest'))",
    "object.spec.containers.all(i, c, c.name == 'c%d'.format([i]))",
    "object.spec.containers.map(c, c.image.split(':')[1]).isSorted()",
    "object.spec.containers[1].name != ''",
    "object.spec.containers.all(c, quantity(c.resources.limits.memory).isLessThan(quantity('1Gi')))",
    "object.spec.containers.filter(c, has(c.ports)).map(c, c.ports[0].containerPort).all(p, p > 1024)",
    "10 / (object.spec.containers.size() - 1) >= 10",
    "object.spec.terminationGracePeriodSeconds * 9223372036854775807 > 0",
    "sets.contains(['team', 'case', 'side'], object.metadata.labels.map(key, key))",
    "isSemver(object.spec.containers[0].image.find('[0-9.]+$'), true)",
    "request.operation == 'CREATE' && request.userInfo.username == 'admin'",
    "oldObject == null && !has(request.subResource)",
    "authorizer.requestResource.check('delete').allowed()",
    "authorizer.serviceAccount('default', 'none').group('').resource('pods').check('get').allowed()",
    "true",
    "false",
];
/// Only validations may use these.
const WIDER_TESTS: [&str; 4] = [
    "variables.team == 'shop'",
    "variables.count < 3",
    "namespaceObject.metadata.labels.env == 'prod'",
    "object.spec.containers.size() <= int(params.data.most)",
];
const MESSAGES: [&str; 4] = [
    "'%d containers'.format([variables.count])",
    "'team ' + string(variables.team)",
    "object.spec.containers.map(c, string(c.image)).join(', ')",
    "'  '",
];
const CONFIGURATIONS: [&str; 8] = [
    "Object{metadata: Object.metadata{annotations: {'pull': object.spec.containers.map(c, string(c.imagePullPolicy)).join(',')}}}",
    "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'extra', image: 'extra', securityContext: Object.spec.containers.securityContext{privileged: false}}]}}",
    "Object{metadata: Object.metadata{labels: {'env': string(namespaceObject.metadata.labels.env)}}}",
    "Object{metadata: Object.metadata{annotations: {'team': string(variables.team)}}}",
    "Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'init', image: 'init:1'}]}}",
    "Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, env: [Object.spec.containers.env{name: 'N', value: string(variables.count)}]})}}",
    "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'extra', image: 'extra:1'}]}}",
    "Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'gpu', operator: 'Exists'}]}}",
];
const PATCHES: [&str; 7] = [
    "[JSONPatch{op: 'add', path: '/spec/containers/0', value: {'name': 'first', 'image': 'app:latest'}}]",
    "[JSONPatch{op: 'add', path: '/spec/containers/0/resources/requests', value: {'cpu': '1000m'}}]",
    "[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/most'), value: params.data.most}]",
    "[JSONPatch{op: 'remove', path: '/metadata/labels/team'}]",
    "[JSONPatch{op: 'test', path: '/spec/containers/0/image', value: 'app:latest'}, JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'app:2'}]",
    "[JSONPatch{op: 'copy', from: '/spec/containers/0/name', path: '/spec/hostname'}]",
    "[JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {'count': string(variables.count)}}]",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn test(rng: &mut Rng, tests: &[&str], depth: u8) -> String {
    let shape = if depth == 0 { 0 } else { rng.u8(..5) };
    if shape == 0 {
        return pick(rng, tests).into();
    }
    let [a, b, c] = [(); 3].map(|()| test(rng, tests, depth - 1));
    match shape {
        1 => format!("!({a})"),
        2 => format!("({a}) && ({b})"),
        3 => format!("({a}) || ({b})"),
        _ => format!("({a}) ? ({b}) : ({c})"),
    }
}

fn common(rng: &mut Rng) -> Value {
    let conditions: Vec<_> = (0..rng.usize(..2))
        .map(|_| json!({"name": "wanted", "expression": test(rng, &TESTS, 1)}))
        .collect();
    json!({
        "failurePolicy": pick(rng, &["Fail", "Fail", "Ignore"]),
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConditions": conditions,
        "variables": [
            {"name": "team", "expression": "object.metadata.labels.team"},
            {"name": "count", "expression": "object.spec.containers.size()"},
        ],
    })
}

/// The part of a ValidatingAdmissionPolicy's spec that is also `std:cel`'s settings.
pub fn validating(rng: &mut Rng) -> Value {
    let mut spec = common(rng);
    let tests = [&TESTS[..], &WIDER_TESTS, &WIDER_TESTS].concat();
    spec["validations"] = (0..rng.usize(1..4))
        .map(|_| {
            // Two levels could make three access checks, and so pass the limit on cost.
            let mut validation = json!({"expression": test(rng, &tests, 1)});
            match rng.u8(..4) {
                0 => validation["message"] = "a fixed message".into(),
                1 => validation["messageExpression"] = pick(rng, &MESSAGES).into(),
                2 => {
                    validation["reason"] = pick(rng, &["Forbidden", "RequestEntityTooLarge"]).into()
                }
                _ => {}
            }
            validation
        })
        .collect();
    spec
}

/// The same for a MutatingAdmissionPolicy.
pub fn mutating(rng: &mut Rng) -> Value {
    let mut spec = common(rng);
    spec["mutations"] = (0..rng.usize(1..4))
        .map(|_| match rng.bool() {
            true => json!({"patchType": "JSONPatch", "jsonPatch": {"expression": pick(rng, &PATCHES)}}),
            false => json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": pick(rng, &CONFIGURATIONS)}}),
        })
        .collect();
    spec
}

pub fn pod(rng: &mut Rng) -> Value {
    let containers: Vec<_> = (0..rng.usize(1..4))
        .map(|index| {
            let image = pick(rng, &["app:latest", "registry.example.com/app:1.2", "proxy:0.9.1"]);
            let mut container = json!({"name": format!("c{index}"), "image": image});
            let optional = [
                ("securityContext", json!({"privileged": rng.bool()})),
                ("resources", json!({"limits": {"memory": pick(rng, &["512Mi", "1Gi", "1100M"])}})),
                ("ports", json!([{"containerPort": rng.u16(1..2000)}])),
                ("env", json!([{"name": pick(rng, &["N", "M"]), "value": "old"}])),
            ];
            for (field, value) in optional.into_iter().filter(|_| rng.u8(..3) > 0) {
                container[field] = value;
            }
            container
        })
        .collect();
    let mut pod = json!({"metadata": {"name": "web"}, "spec": {"containers": containers}});
    if rng.u8(..3) > 0 {
        pod["metadata"]["labels"]["team"] = pick(rng, &["shop", "bank"]).into();
    }
    if rng.bool() {
        pod["metadata"]["annotations"]["note"] = pick(rng, &["né", "longer"]).into();
    }
    pod
}
