//! Reads the settings of `std:rego`, and compiles them.

use std::collections::BTreeSet;

use super::checks::{self, Check};
use super::{Convention, NAMESPACE_FIELDS, Plan, needs, providers};
use crate::compile::{Dialect, Modules, Reads};
use crate::error::{Error, Problem, Source};
use crate::syntax::{Module, Version};
use crate::value::{Text, Value};

const KEYS: [&str; 9] = [
    "source",
    "libs",
    "version",
    "entrypoint",
    "parameters",
    "data",
    "syncedKinds",
    "unsyncedNamespaces",
    "providers",
];

/// Settings that have been compiled.
pub struct Prepared {
    /// What [`super::judge`] takes.
    pub bytes: Vec<u8>,
    /// The JSON that tells the host what the policy reads and needs.
    pub needs: String,
}

fn wrong(message: impl Into<String>) -> Error {
    Error::Settings(message.into())
}

/// Fails if this entry of `providers` is malformed.
fn name_of<'v>(provider: &'v Value) -> Result<&'v str, Error> {
    let problem = "each of `providers` needs a name and a url; \
                   the fields are name, url, caBundle, timeoutSeconds";
    providers::read(provider).map(|(name, _)| name).ok_or_else(|| wrong(problem))
}

struct Settings(Value<'static>);

impl Settings {
    fn read(json: &str) -> Result<Self, Error> {
        let settings = Value::from_json(Text::copy(json)).unwrap_or_default();
        let entries = settings.as_object().ok_or_else(|| wrong("they must be a map"))?.entries();
        match entries.iter().find(|(key, _)| !KEYS.contains(&key.as_str().unwrap_or_default())) {
            Some((key, _)) => {
                Err(wrong(format!("unknown field {key}; the fields are {}", KEYS.join(", "))))
            }
            None => {
                let settings = Self(settings);
                settings.list("providers")?.iter().try_for_each(|it| name_of(it).map(drop))?;
                Ok(settings)
            }
        }
    }

    fn get(&self, key: &str) -> Option<&Value<'static>> {
        self.0.field(key).filter(|value| !matches!(value, Value::Null))
    }

    fn text(&self, key: &str) -> Result<Option<&str>, Error> {
        let text = self.get(key).map(Value::as_str);
        text.map(|text| text.ok_or_else(|| wrong(format!("`{key}` must be a string")))).transpose()
    }

    fn list(&self, key: &str) -> Result<&[Value<'static>], Error> {
        self.get(key)
            .map_or(Some(&[][..]), Value::as_array)
            .ok_or_else(|| wrong(format!("`{key}` must be a list")))
    }

    fn sources(&self) -> Result<Vec<Source<'_>>, Error> {
        let text = self.text("source")?.ok_or_else(|| wrong("`source` must hold the Rego"))?;
        let mut sources = vec![Source { name: "source".into(), text }];
        for (index, lib) in self.list("libs")?.iter().enumerate() {
            let name = format!("libs[{index}]");
            let text = lib.as_str().ok_or_else(|| wrong(format!("`{name}` must be a string")))?;
            sources.push(Source { name, text });
        }
        Ok(sources)
    }

    fn version(&self) -> Result<Version, Error> {
        match self.text("version")? {
            Some("v0") => Ok(Version::V0),
            Some("v1") | None => Ok(Version::V1),
            Some(_) => Err(wrong("`version` must be v0 or v1")),
        }
    }

    /// As JSON.
    fn unsynced_namespaces(&self) -> Result<String, Error> {
        let globs = self.list("unsyncedNamespaces")?;
        if globs.iter().any(|glob| glob.as_str().is_none()) {
            return Err(wrong("each of `unsyncedNamespaces` must be a string"));
        }
        Ok(Value::array(globs.to_vec()).to_json())
    }

    /// Those that the code can ask, and a finding for each that it names and that is not there.
    fn providers(
        &self,
        asked: &BTreeSet<Option<String>>,
    ) -> Result<(Vec<Value<'static>>, Vec<Value<'static>>), Error> {
        let mut unknown: BTreeSet<_> = asked.iter().flatten().map(String::as_str).collect();
        let mut reached = Vec::new();
        for entry in self.list("providers")? {
            if unknown.remove(name_of(entry)?) || asked.contains(&None) {
                reached.push(entry.clone());
            }
        }
        let finding = |name| {
            let message = format!(
                "external_data asks the provider {name:?}, and there is none of that name; add its Provider"
            );
            Value::object([
                ("field".into(), "providers".into()),
                ("message".into(), message.into()),
            ])
        };
        Ok((reached, unknown.into_iter().map(finding).collect()))
    }

    fn synced_kinds(&self) -> Result<Vec<(&str, &str)>, Error> {
        let kinds = self.list("syncedKinds")?.iter();
        let kinds =
            kinds.map(|it| it.field("apiVersion")?.as_str().zip(it.field("kind")?.as_str()));
        kinds
            .collect::<Option<_>>()
            .ok_or_else(|| wrong("each of `syncedKinds` needs an apiVersion and a kind"))
    }
}

/// `policy` is the JSON that the host gives a module's prepare step beside its settings.
pub fn prepare(settings: &str, policy: &str) -> Result<Prepared, Error> {
    let settings = Settings::read(settings)?;
    let policy = Value::from_json(policy).unwrap_or_default();
    let mutates = policy.field("phase").and_then(Value::as_str) == Some("mutate");
    let has_lookups =
        policy.field("lookups").and_then(Value::items).is_some_and(|it| !it.is_empty());

    let sources = settings.sources()?;
    let mut modules = Modules::parse(&sources, settings.version()?)?;
    let main = &modules.parsed[0];
    let has_violation = main.rules.iter().any(|rule| rule.name == "violation");
    let name =
        settings.text("entrypoint")?.unwrap_or(if has_violation { "violation" } else { "main" });
    let entrypoint: Vec<_> =
        main.package.iter().cloned().chain(name.split('.').map(String::from)).collect();

    let (convention, field, other) = match name {
        "violation" => (Convention::Gatekeeper, "parameters", "data"),
        _ => (Convention::AdmissionReview, "data", "parameters"),
    };
    if settings.get(other).is_some() {
        return Err(wrong(format!("the entrypoint `{name}` takes `{field}`, and no `{other}`")));
    }
    let given = settings.get(field).cloned().unwrap_or_else(|| Value::object([]));
    let under = |key: &'static str, value| Value::object([(key.into(), value)]);
    match convention {
        Convention::Gatekeeper if mutates => {
            return Err(wrong("a `violation` rule cannot mutate; remove `phase: mutate`"));
        }
        Convention::Gatekeeper => {
            check_as_gatekeeper(&modules).map_err(|problem| modules.error(problem))?;
            modules.dialect = Dialect::Gatekeeper;
            modules.check_data = outside_of_gatekeepers_data;
            modules.known = under("input", under("parameters", given.clone()));
        }
        Convention::AdmissionReview if given.as_object().is_none() => {
            return Err(wrong("`data` must be a map"));
        }
        Convention::AdmissionReview => modules.known = under("data", given.clone()),
    }

    let is_gatekeeper = convention == Convention::Gatekeeper;
    let compiled = match modules.compile(&entrypoint) {
        // Gatekeeper drops each `print` before it checks a template, so a mistake in one loads.
        Err(_) if is_gatekeeper && sources.iter().any(|it| it.text.contains("print(")) => {
            modules.parsed.iter_mut().for_each(Module::drop_prints);
            modules.compile(&entrypoint)?
        }
        compiled => compiled?,
    };
    let is_measured = policy.field("coverage") == Some(&true.into());
    let checks = if is_measured { checks::compile(modules, &compiled.used_rules)? } else { None };
    let calls_rare_builtins = checks.iter().chain([&compiled]).any(|it| it.calls_rare_builtins);
    let names_namespace =
        |source: &Source| NAMESPACE_FIELDS.iter().any(|it| source.text.contains(it));
    let reads_namespace = is_gatekeeper && sources.iter().any(names_namespace);
    // A patch may touch what the rule did not read, so a mutator is given the whole object.
    let pointers = needs::pointers(&compiled.reads, &["input", convention.request_key(), "object"]);
    let pointers =
        pointers.filter(|_| !mutates).map(|it| Value::array(it.into_iter().map(Value::from)));
    let Lookups { exact, in_any_version } = match is_gatekeeper {
        true => lookups(&compiled.reads, &settings, has_lookups)?,
        false => Lookups::default(),
    };
    let (providers, findings) = settings.providers(&compiled.providers)?;
    let urls = providers.iter().filter_map(|provider| provider.field("url").cloned());
    let grants = under("urls", Value::array(urls));
    let providers = (!compiled.providers.is_empty()).then(|| Value::array(providers).to_json());
    let needs = Value::object([
        ("reads".into(), pointers.unwrap_or_default()),
        ("lookups".into(), Value::array(exact)),
        ("lookupsInAnyVersion".into(), Value::array(in_any_version)),
        ("grants".into(), grants),
        ("findings".into(), Value::array(findings)),
        ("namespace".into(), reads_namespace.into()),
        ("regoBuiltins".into(), calls_rare_builtins.into()),
    ]);
    let plan = Plan {
        convention,
        reads_namespace,
        has_lookups,
        given: &given.to_json(),
        unsynced: &settings.unsynced_namespaces()?,
        providers: &providers.unwrap_or_default(),
        checks: checks.as_ref().map_or(&[], |checks| &checks.program),
        program: &compiled.program,
    };
    Ok(Prepared { bytes: plan.to_bytes(), needs: needs.to_json() })
}

/// The rules that coverage counts. [`crate::Host::note_failure`] is given indexes in this list.
pub fn list_checks(settings: &str) -> Result<Vec<Check>, Error> {
    let settings = Settings::read(settings)?;
    let sources = settings.sources()?;
    let modules = Modules::parse(&sources[..1], settings.version()?)?;
    Ok(checks::list(&modules.parsed[0], sources[0].text))
}

/// Gatekeeper keeps each template's packages apart, and so allows only these.
fn check_as_gatekeeper(modules: &Modules) -> Result<(), Problem> {
    for lib in &modules.parsed[1..] {
        if lib.package.len() < 2 || lib.package[0] != "lib" {
            return Err(Problem::new(
                lib.at,
                "under Gatekeeper's rules a library's package is `lib.NAME`",
            ));
        }
    }
    for import in modules.parsed.iter().flat_map(|module| &module.imports) {
        let fix = match &import.path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["future", ..] | ["data", "lib", ..] => continue,
            ["rego", ..] => "remove it, and set `version: v1`",
            ["input", ..] | ["data", "inventory", ..] => "write the whole path where it is used",
            _ => "`data` has only `lib` and `inventory`",
        };
        let path = import.path.join(".");
        return Err(Problem::new(
            import.at,
            format!("Gatekeeper's rules refuse the import of {path}; {fix}"),
        ));
    }
    Ok(())
}

fn outside_of_gatekeepers_data(keys: &[&str]) -> Option<String> {
    let path = [&["data"], keys].concat().join(".");
    let message =
        format!("Gatekeeper's rules refuse {path}; `data` has only `lib` and `inventory`");
    (!matches!(keys, ["lib" | "inventory", ..])).then_some(message)
}

#[derive(Default)]
struct Lookups {
    exact: Vec<Value<'static>>,
    /// The names of kinds whose API versions the host is to find.
    in_any_version: Vec<Value<'static>>,
}

/// The kinds that the Rego names, and those of `syncedKinds` that it may reach.
fn lookups(reads: &Reads, settings: &Settings, has_lookups: bool) -> Result<Lookups, Error> {
    let synced = settings.synced_kinds()?;
    let mut kinds = BTreeSet::new();
    let mut in_any_version = Vec::new();
    for pattern in needs::inventory_kinds(reads) {
        match pattern {
            (Some(version), Some(kind)) => _ = kinds.insert((version, kind)),
            (None, Some(kind)) if synced.is_empty() && !has_lookups => {
                in_any_version.push(kind.to_owned().into());
            }
            _ if synced.is_empty() && !has_lookups => {
                return Err(wrong(
                    "the Rego reads data.inventory and does not say which kinds; list them in \
                     spec.lookups, or for a template add Gatekeeper's Config or SyncSet to the files",
                ));
            }
            (version, kind) => kinds.extend(synced.iter().filter(|(own_version, own_kind)| {
                version.is_none_or(|it| it == *own_version) && kind.is_none_or(|it| it == *own_kind)
            })),
        }
    }
    let entry = |key: &'static str, value: &str| (key.into(), value.to_owned().into());
    let kind = |(version, kind)| Value::object([entry("apiVersion", version), entry("kind", kind)]);
    Ok(Lookups { exact: kinds.into_iter().map(kind).collect(), in_any_version })
}
