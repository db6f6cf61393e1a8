//! A host, and ways to evaluate here and with `opa`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs};

use serde_json::{Value as Json, json};
use tollgate_rego::admission::{self, Prepared, Request, Verdict};
use tollgate_rego::{Error, Host, Kind, Modules, Source, Value, Version, evaluate};

/// Early in 2026, when the certificates in OPA's cases are valid.
const NOW_NS: i64 = 1_770_000_000_000_000_000;

/// Only Tollgate's host can sign and verify, so this one notes that it was asked, and the call is
/// then made again in the binary.
#[derive(Debug, Default)]
struct Keyless {
    was_asked: AtomicBool,
}

impl tollgate_rego_builtins::Host for Keyless {
    fn now_ns(&self) -> i64 {
        NOW_NS
    }

    fn verify(&self, _: [&[u8]; 2], _: &[u8], _: &[u8], _: &[u8]) -> bool {
        self.was_asked.store(true, Relaxed);
        false
    }

    fn sign(&self, _: &str, _: &[&[u8]], _: &[u8]) -> Option<Vec<u8>> {
        self.was_asked.store(true, Relaxed);
        None
    }

    fn key_pair(&self, _: &str, _: &[u8]) -> Option<Vec<u8>> {
        self.was_asked.store(true, Relaxed);
        None
    }
}

/// `TOLLGATE_BINARY`, or what `make debug` has built.
fn binary() -> Option<PathBuf> {
    let path = env::var_os("TOLLGATE_BINARY").unwrap_or("../../target/debug/tollgate".into());
    Some(PathBuf::from(path)).filter(|path| path.is_file())
}

/// Makes one call of a builtin in a policy of its own, where the real host has the keys.
fn call_in_tollgate(binary: &Path, name: &str, arguments: &str) -> Option<String> {
    let count = Value::from_term(arguments).unwrap().items().unwrap().len();
    let each: Vec<_> = (0..count).map(|index| format!("given[{index}]")).collect();
    let source = format!(
        "package p\ngiven := object.get({{0: {arguments}}}, 0, 0)\n\
         violation contains {{\"msg\": json.marshal({name}({}))}}",
        each.join(", ")
    );
    let policy = json!({
        "apiVersion": "tollgate.dev/v1",
        "kind": "Policy",
        "metadata": {"name": "p"},
        "spec": {
            "module": "std:rego",
            "rules": [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}],
            "limits": {"timeout": "30s"},
            "settings": {"source": source},
        },
    });
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("policy.json");
    fs::write(&file, policy.to_string()).unwrap();
    let mut check = Command::new(binary);
    check.env("TOLLGATE_STATE_DIR", env!("CARGO_TARGET_TMPDIR"));
    check.args(["check", "../../tests/reviews/pod-create-small.json", "-o", "json", "-p"]);
    let output = check.arg(file).arg("--show-secrets").output().unwrap();
    let report: Json = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let verdict = &report["results"][0]["verdicts"][0];
    assert_ne!(verdict["outcome"], "fault", "{name}: {verdict}");
    verdict["message"].as_str().map(String::from)
}

#[derive(Default)]
pub struct Cluster {
    /// By apiVersion and kind, and then by namespace and name.
    objects: BTreeMap<(String, String), BTreeMap<(String, String), String>>,
    pub printed: RefCell<Vec<String>>,
    /// The index of each rule that coverage has seen fail.
    pub failures: RefCell<Vec<usize>>,
    /// The name of each call that read objects.
    pub calls: RefCell<Vec<&'static str>>,
    /// Each call of a provider, as its URL and keys.
    pub asked: RefCell<Vec<Json>>,
    /// Whether a call needed keys, and there was no binary to make it.
    pub needed_keys: Cell<bool>,
}

impl Cluster {
    pub fn new<'a>(objects: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut cluster = Self::default();
        for object in objects {
            let text =
                |pointer| object.pointer(pointer).and_then(Json::as_str).unwrap_or("").into();
            let of_kind = cluster.objects.entry((text("/apiVersion"), text("/kind"))).or_default();
            of_kind
                .insert((text("/metadata/namespace"), text("/metadata/name")), object.to_string());
        }
        cluster
    }

    /// `data.inventory` as Gatekeeper would hold it.
    pub fn inventory(&self) -> Json {
        let mut inventory = json!({});
        for ((version, kind), objects) in &self.objects {
            for ((namespace, name), object) in objects {
                let scope = match namespace.as_str() {
                    "" => &mut inventory["cluster"],
                    _ => &mut inventory["namespace"][namespace],
                };
                scope[version][kind][name] = serde_json::from_str(object).unwrap();
            }
        }
        inventory
    }

    fn of(&self, call: &'static str, kind: &Kind) -> &BTreeMap<(String, String), String> {
        self.calls.borrow_mut().push(call);
        &self.objects[&(kind.api_version.clone(), kind.kind.clone())]
    }
}

impl Host for Cluster {
    fn print(&self, line: &str) {
        self.printed.borrow_mut().push(line.into());
    }

    fn note_failure(&self, check: usize) {
        self.failures.borrow_mut().push(check);
    }

    fn now_ns(&self) -> i64 {
        NOW_NS
    }

    fn call_builtin(&self, name: &str, arguments: &str) -> Option<String> {
        let host = Keyless::default();
        let result = tollgate_rego_builtins::call(name, arguments, &host);
        if host.was_asked.into_inner() {
            match binary() {
                Some(binary) => return call_in_tollgate(&binary, name, arguments),
                None => self.needed_keys.set(true),
            }
        }
        result.unwrap_or_else(|fault| Some(Json::from(format!("a fault: {fault}")).to_string()))
    }

    /// It is down for the key `down`, has an error for `bad`, and gives any other in upper case.
    fn ask_provider(&self, provider: &tollgate_rego::Provider, keys: &[String]) -> String {
        self.asked.borrow_mut().push(json!([provider.url, keys]));
        let item = |key: &String| match key.as_str() {
            "bad" => json!({"key": key, "error": "no"}),
            _ => json!({"key": key, "value": key.to_uppercase()}),
        };
        let response = match keys.iter().any(|key| key == "down") {
            true => json!({"statusCode": 500, "hasFailed": true, "systemError": "down"}),
            false => json!({"statusCode": 200, "items": Vec::from_iter(keys.iter().map(item))}),
        };
        response.to_string()
    }

    fn kinds(&self) -> Vec<Kind> {
        let kind = |(api_version, kind): &(String, String)| Kind {
            api_version: api_version.clone(),
            kind: kind.clone(),
            plural: kind.to_lowercase() + "s",
        };
        self.objects.keys().map(kind).collect()
    }

    fn namespaces(&self, kind: &Kind) -> Vec<String> {
        let mut all: Vec<_> = self.of("namespaces", kind).keys().map(|key| key.0.clone()).collect();
        all.dedup();
        all
    }

    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<String> {
        self.of("get", kind).get(&(namespace.into(), name.into())).cloned()
    }

    fn page(&self, kind: &Kind, namespace: &str, after: &str) -> (Vec<(String, String)>, bool) {
        let all = self.of("page", kind).iter();
        let rest = all.filter(|((own, name), _)| own == namespace && name.as_str() > after);
        let mut rest = rest.map(|((_, name), json)| (name.clone(), json.clone()));
        (rest.by_ref().take(2).collect(), rest.next().is_some())
    }
}

/// The value at a dotted path below `data`, written as a term. `input` is a term too.
pub fn value_of(
    (modules, version): (&[&str], Version),
    path: &str,
    (input, data): (Option<&str>, &str),
    host: &Cluster,
) -> Result<Option<String>, Error> {
    let source = |(index, text): (usize, &&'_ str)| (format!("m{index}"), text.to_string());
    let named: Vec<_> = modules.iter().enumerate().map(source).collect();
    let sources: Vec<_> =
        named.iter().map(|(name, text)| Source { name: name.clone(), text }).collect();
    let path: Vec<_> = path.split_terminator('.').map(String::from).collect();
    let program = Modules::parse(&sources, version)?.compile(&path)?.program;
    let input = input.map(|term| Value::from_term(term).unwrap());
    Ok(evaluate(&program, input, Value::lazy(data), host)?.map(|value| value.to_term()))
}

pub fn term_as_json(term: &str) -> Json {
    serde_json::from_str(&Value::from_term(term).unwrap().to_json()).unwrap()
}

/// Judges a request as the host would, with the object cut down to what the policy says it reads.
pub fn judge(prepared: &Prepared, request: &Json, cluster: &Cluster) -> Result<Verdict, Error> {
    let mut envelope = request.as_object().unwrap().clone();
    let mut take = |key| envelope.remove(key).filter(|it| !it.is_null());
    let mut object = take("object");
    let old_object = take("oldObject").map(|it| it.to_string());
    let needs: Json = serde_json::from_str(&prepared.needs).unwrap();
    if let (Some(object), Some(reads), None) = (&mut object, needs["reads"].as_array(), &old_object)
    {
        cut(object, "", &reads.iter().filter_map(Json::as_str).collect::<Vec<_>>(), false);
    }
    let object = object.map(|it| it.to_string());
    let envelope = &Json::from(envelope).to_string();
    let request =
        Request { envelope, object: object.as_deref(), old_object: old_object.as_deref() };
    admission::judge(&prepared.bytes, request, cluster)
}

fn cut(value: &mut Json, at: &str, reads: &[&str], is_item: bool) {
    match value {
        _ if reads.contains(&at) => {}
        Json::Array(items) if !is_item => items.iter_mut().for_each(|it| cut(it, at, reads, true)),
        Json::Object(fields) if is_item || !reads.contains(&&*format!("{at}/~")) => {
            fields.retain(|key, value| {
                let at = format!("{at}/{}", tollgate_kubernetes::pointer::escape(key));
                cut(value, &at, reads, false);
                reads.iter().any(|it| *it == at || it.starts_with(&format!("{at}/")))
            });
        }
        _ => {}
    }
}

/// How many batches of generated cases to try.
pub fn seeds() -> usize {
    env::var("REGO_SEEDS").map_or(3, |count| count.parse().unwrap())
}

/// Notes a test that cannot run here. `make test` prints that list at its end.
pub fn skip(why: &str) {
    if let Ok(mut list) =
        fs::File::options().create(true).append(true).open("../../target/skipped-tests")
    {
        writeln!(list, "{why}").unwrap();
    }
}

/// None, outside CI, if there is no `opa`.
pub fn opa() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders =
        [PathBuf::from("../../.tools/peers/bin")].into_iter().chain(env::split_paths(&path));
    let found = folders.map(|folder| folder.join("opa")).find(|program| program.is_file());
    if found.is_none() {
        assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "opa is missing");
        skip("Comparing Rego with OPA needs opa");
    }
    found
}

/// What `opa eval` gives for a query, or what it says is wrong.
pub fn opa_eval(
    opa: &Path,
    (modules, version): (&[&str], Version),
    data: &Json,
    query: &str,
) -> Result<Json, String> {
    let folder = tempfile::tempdir().unwrap();
    for (index, module) in modules.iter().enumerate() {
        fs::write(folder.path().join(format!("m{index}.rego")), module).unwrap();
    }
    fs::write(folder.path().join("data.json"), data.to_string()).unwrap();
    let mut command = Command::new(opa);
    command.args(["eval", "--data"]).arg(folder.path()).arg(query);
    let output =
        command.args((version == Version::V0).then_some("--v0-compatible")).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        return Err(format!("{text}{}", String::from_utf8_lossy(&output.stderr)));
    }
    let answer: Json = serde_json::from_str(&text).unwrap();
    Ok(answer["result"][0]["expressions"][0]["value"].clone())
}

/// The files below a folder whose names end in `.yaml`, in order.
pub fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(yaml_files(&path));
        } else if path.extension().is_some_and(|it| it == "yaml") {
            files.push(path);
        }
    }
    files.sort();
    files
}
