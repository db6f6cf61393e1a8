//! `Imported` is the host's API model, which a guest reaches through `tollgate:policy/kinds`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::{Kind, Kinds, Schema};

/// The functions of that interface. Each guest generates its own bindings, and so hands them in.
pub struct Imports {
    pub matched: fn(&[u8]) -> Option<Vec<u8>>,
    pub kind: fn(&str, &str) -> Option<Vec<u8>>,
    pub schema: fn(&str) -> Option<Vec<u8>>,
    pub with_defaults: fn(&[u8]) -> Result<Vec<u8>, String>,
    pub minor_version: fn() -> Option<u32>,
}

/// Asks the host for each schema once.
pub struct Imported {
    imports: Imports,
    schemas: RefCell<BTreeMap<String, Option<Arc<Schema>>>>,
}

/// Makes an [`Imported`] from the module of bindings for `tollgate:policy/kinds`.
#[macro_export]
macro_rules! imported_kinds {
    ($bindings:ident) => {
        $crate::Imported::new($crate::Imports {
            matched: $bindings::matched,
            kind: $bindings::kind,
            schema: $bindings::schema,
            with_defaults: $bindings::with_defaults,
            minor_version: $bindings::minor_version,
        })
    };
}

impl Imported {
    pub fn new(imports: Imports) -> Self {
        Self { imports, schemas: RefCell::default() }
    }
}

impl Kinds for Imported {
    fn matched(&self, rules: &Value) -> Option<Vec<Kind>> {
        serde_json::from_slice(&(self.imports.matched)(rules.to_string().as_bytes())?).ok()
    }

    fn kind(&self, api_version: &str, kind: &str) -> Option<Kind> {
        serde_json::from_slice(&(self.imports.kind)(api_version, kind)?).ok()
    }

    fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        if let Some(known) = self.schemas.borrow().get(name) {
            return known.clone();
        }
        let json = (self.imports.schema)(name);
        let schema = json.and_then(|json| serde_json::from_slice(&json).ok()).map(Arc::new);
        self.schemas.borrow_mut().insert(name.to_owned(), schema.clone());
        schema
    }

    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String> {
        (self.imports.with_defaults)(object)
    }

    fn minor_version(&self) -> Option<u32> {
        (self.imports.minor_version)()
    }
}
