//! This module implements the Rego builtins that OPA does not compile into a module.
//!
//! Where OPA reports an error, such as for a wrong argument, the result is undefined.

/// A builtin that cannot fault, and whose result is JSON.
macro_rules! plain {
    (|$call:ident| $result:expr) => {
        |$call| {
            let result = || Some(serde_json::json!($result));
            Ok(result().map(Term::from))
        }
    };
}

/// The same, for one whose result is a `Result` of such an `Option`.
macro_rules! bounded {
    (|$call:ident| $result:expr) => {
        |$call| {
            let result = || Some($result);
            Ok(result().transpose()?.flatten().map(|it| Term::from(serde_json::json!(it))))
        }
    };
}

mod aws;
mod budget;
mod collections;
mod encoding;
mod globs;
mod graphql;
mod hashes;
mod module;
mod network;
mod pki;
mod schema;
mod template;
mod text;
mod time;
mod units;
mod url;

use std::collections::BTreeMap;

use jiff::Timestamp;
use tollgate_api::review::Fault;

use crate::term::Term;

/// Builtins run outside the guest's memory cap, so none makes a longer list.
const MAX_ITEMS: usize = 1 << 16;
const NETWORKED: [&str; 3] = ["external_data", "http.send", "net.lookup_ip_addr"];

pub struct Call<'a> {
    pub arguments: Vec<Term>,
    /// The time, which stays the same throughout one evaluation.
    pub now: Timestamp,
    pub trace: &'a dyn Fn(&str),
}

/// A result of None is Rego's undefined.
pub type Builtin = fn(&Call) -> Result<Option<Term>, Fault>;

/// Maps a module's builtin ids to implementations. Fails if Tollgate lacks any.
pub fn resolve(wanted: BTreeMap<String, u32>) -> Result<BTreeMap<u32, Builtin>, Fault> {
    let describe = |name: &String| match NETWORKED.contains(&name.as_str()) {
        true => format!("{name} (a policy has no network)"),
        false => name.clone(),
    };
    let missing: Vec<_> =
        wanted.keys().filter(|name| named(name).is_none()).map(describe).collect();
    if !missing.is_empty() {
        let names = missing.join(", ");
        return Err(Fault::Error(format!("it needs Rego builtins that Tollgate lacks: {names}")));
    }
    Ok(wanted.iter().filter_map(|(name, id)| Some((*id, named(name)?))).collect())
}

fn named(name: &str) -> Option<Builtin> {
    let families = [
        aws::named,
        collections::named,
        encoding::named,
        globs::named,
        graphql::named,
        hashes::named,
        module::named,
        network::named,
        pki::named,
        schema::named,
        template::named,
        text::named,
        time::named,
        units::named,
        url::named,
    ];
    families.iter().find_map(|family| family(name))
}

fn too_many(what: &str) -> Fault {
    Fault::Error(format!("{what} would make over {MAX_ITEMS} items"))
}

impl Call<'_> {
    fn text(&self, index: usize) -> Option<&str> {
        self.arguments.get(index)?.as_str()
    }

    fn integer(&self, index: usize) -> Option<i64> {
        self.arguments.get(index)?.as_i64()
    }

    fn is<T>(&self, parse: impl Fn(&str) -> Option<T>) -> bool {
        self.text(0).and_then(parse).is_some()
    }
}
