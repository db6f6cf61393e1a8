//! A policy as its author means it, and the version that loading makes of it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::{from_value, json};
use tollgate_api::config::{Mode, PolicyDocument, Selector};
use tollgate_api::digest::Digest;
use tollgate_plan::Version;

use crate::probes::{self, NAMESPACES, Probes, RESOURCES};

/// The module that needs no registry.
pub const BUILT_IN: &str = "std:check";

/// One for each namespace, which selects it alone.
pub static SELECTORS: LazyLock<[Selector; 2]> = LazyLock::new(|| {
    NAMESPACES.map(|name| from_value(json!({"matchLabels": {"stage": name}})).unwrap())
});

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Policy {
    pub name: String,
    pub family: usize,
    /// Which of its family's flaws it denies.
    pub flaws: &'static [usize],
    pub resources: &'static [&'static str],
    /// The position of the one namespace that it selects.
    pub selects: Option<usize>,
    pub excludes: Option<&'static str>,
    pub mutates: bool,
    pub fails_open: bool,
    pub audits: bool,
    /// Policies with the same number, phase and selector form a chain.
    pub path: Option<usize>,
    pub module: String,
    pub defect: Option<Defect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Defect {
    DoesNotLoad,
    /// It loads, and would deny everything.
    FailsItsTest,
}

impl Policy {
    pub fn plain(name: String, family: usize) -> Self {
        Self {
            name,
            family,
            flaws: &[0],
            resources: &RESOURCES[..1],
            selects: None,
            excludes: None,
            mutates: false,
            fails_open: false,
            audits: false,
            path: None,
            module: BUILT_IN.into(),
            defect: None,
        }
    }

    /// The probes that it finds fault with, whatever its mode.
    pub fn objections(&self) -> Probes {
        self.flawed()
            & probes::union(self.resources.iter().map(|name| probes::for_resource(name)))
            & self.selects.map_or(probes::ALL, |at| probes::in_namespace(NAMESPACES[at]))
            & !self.excludes.map_or(0, probes::in_namespace)
    }

    pub fn mode(&self) -> Mode {
        if self.audits { Mode::Audit } else { Mode::Enforce }
    }

    /// Remembered, since making a revision is the slowest part of a step.
    pub fn version(&self, has_loaded: bool) -> Arc<Version> {
        thread_local! {
            static MADE: RefCell<HashMap<(Policy, bool), Arc<Version>>> = RefCell::default();
        }
        let make = || {
            let module = has_loaded.then(|| Digest::of(&self.module));
            Version::new(self.document(), &[], [module, None])
        };
        MADE.with_borrow_mut(|made| {
            made.entry((self.clone(), has_loaded)).or_insert_with(make).clone()
        })
    }

    fn flawed(&self) -> Probes {
        match self.defect {
            Some(_) => probes::ALL,
            None => probes::union(self.flaws.iter().map(|at| probes::with_flaw(self.family, *at))),
        }
    }

    /// The settings are the probes that the module denies if it is asked.
    fn document(&self) -> PolicyDocument {
        let phase = if self.mutates { "mutate" } else { "validate" };
        // One path has one entry, so a new selector or phase there cannot be made before the old
        // one breaks. That is a known limit, and here such a change moves the path as well.
        let selected = self.selects.map_or("all", |at| NAMESPACES[at]);
        let spec = json!({
            "module": self.module,
            "settings": self.flawed(),
            "phase": phase,
            "path": self.path.map(|number| format!("/{phase}/{selected}-{number}")),
            "mode": self.mode(),
            "failurePolicy": if self.fails_open { "Ignore" } else { "Fail" },
            "rules": [{"apiGroups": [""], "resources": self.resources, "operations": ["CREATE"]}],
            "namespaceSelector": self.selects.map(|at| SELECTORS[at].clone()).unwrap_or_default(),
            "excludeNamespaces": self.excludes.as_slice(),
        });
        PolicyDocument { name: self.name.clone(), spec: from_value(spec).unwrap() }
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, flaws, resources, module, .. } = self;
        write!(
            f,
            "{} {module} flaws {flaws:?} of {}",
            label(&self.version(true)),
            resources.join("+")
        )?;
        let traits = [
            self.selects.map(|at| format!("only in {}", NAMESPACES[at])),
            self.excludes.map(|name| format!("not in {name}")),
            self.mutates.then(|| "mutates".into()),
            self.fails_open.then(|| "fails open".into()),
            self.path.map(|number| format!("path {number}")),
            self.defect.map(|defect| format!("{name} {defect:?}")),
        ];
        traits.iter().flatten().try_for_each(|each| write!(f, ", {each}"))
    }
}

/// How a trace names a version.
pub fn label(version: &Version) -> String {
    let audit = if version.enforces() { "" } else { "(audit)" };
    let fault = if version.is_available() { "" } else { "(faults)" };
    format!("{}@{}{audit}{fault}", version.name, &version.revision[..3])
}
