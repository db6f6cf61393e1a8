//! The builtins of Rego that few policies use, or that are too large to put in each guest.
//!
//! They run in a sandbox under their caller's time and memory, so none bounds its own work. Where
//! OPA reports an error, such as for a wrong argument, the result is undefined.
//!
//! The common builtins are in `tollgate-rego`. [`call`] reaches those too, since a module from
//! `opa build` leaves some of them to its host.

#![forbid(unsafe_code)]

/// A builtin that cannot fault, and whose result is JSON. Within it, `?` means undefined.
macro_rules! plain {
    (|$call:ident| $result:expr) => {
        |$call| {
            let result = || Some(serde_json::json!($result));
            Ok(result().map(crate::json::to_term))
        }
    };
}

/// The same for a builtin that can fault, whose result is a `Result` of an `Option`.
macro_rules! fallible {
    (|$call:ident| $result:expr) => {
        |$call| {
            let result = || Some($result);
            let found = result().transpose()?.flatten();
            Ok(found.map(|it| crate::json::to_term(serde_json::json!(it))))
        }
    };
}

mod aws;
mod encoding;
mod error;
pub mod fuzz;
mod globs;
mod graphql;
mod hashes;
mod host;
mod json;
mod module;
mod nesting;
mod network;
mod pki;
mod schema;
mod template;
mod text;
mod time;
mod units;
mod url;

/// A Rego value. `Value` in this crate is always JSON.
use tollgate_rego::Value as Term;
use tollgate_rego::builtins as common;

pub use self::error::Error;
pub use self::host::Host;

const NETWORKED: [&str; 3] = ["external_data", "http.send", "net.lookup_ip_addr"];

/// A result of None is Rego's undefined.
type Builtin = for<'a> fn(&Call<'a, '_>) -> Result<Option<Term<'a>>, Error>;

struct Call<'a, 'b> {
    arguments: &'b [Term<'a>],
    host: &'b dyn Host,
}

/// Runs a builtin. `arguments` is an array in Rego's syntax for values. So is the result, unless it
/// is undefined.
pub fn call(name: &str, arguments: &str, host: &dyn Host) -> Result<Option<String>, Error> {
    let Some(Term::Array(arguments)) = Term::from_term(arguments) else {
        return Err(Error::Arguments);
    };
    let arguments = arguments.items();
    let result = match named(name) {
        Some(builtin) => builtin(&Call { arguments, host })?,
        None => common::call(name, arguments)
            .ok_or_else(|| Error::Missing(name.into()))?
            .map_err(|_| Error::LargePattern)?,
    };
    Ok(result.map(|term| term.to_term()))
}

/// Fails with each of these names that is not a builtin here.
pub fn check<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    let describe = |name: &str| match NETWORKED.contains(&name) {
        true => format!("{name} (a policy has no network)"),
        false => name.to_owned(),
    };
    let is_missing = |name: &&str| named(name).is_none() && !common::is_common(name);
    let missing: Vec<_> = names.filter(is_missing).map(describe).collect();
    if missing.is_empty() { Ok(()) } else { Err(Error::Missing(missing.join(", "))) }
}

fn named(name: &str) -> Option<Builtin> {
    let families = [
        aws::named,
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

impl Call<'_, '_> {
    fn text(&self, index: usize) -> Option<&str> {
        self.arguments.get(index)?.as_str()
    }

    fn integer(&self, index: usize) -> Option<i64> {
        self.arguments.get(index)?.as_i64()
    }

    fn json(&self, index: usize) -> Option<serde_json::Value> {
        self.arguments.get(index).map(json::of)
    }

    /// Whether the first argument is text that parses.
    fn parses<T>(&self, parse: impl Fn(&str) -> Option<T>) -> bool {
        self.text(0).and_then(parse).is_some()
    }
}
