//! CEL's values.
//!
//! A value is `Copy` and borrows from the input, the program or the arena, so evaluation counts no
//! references and runs no destructors. In return nothing is freed before the arena is.

mod access;
mod compare;
mod json_read;
mod json_write;
mod map;

use std::net::IpAddr;

pub use access::{Access, Check, Decision, Stage};
pub use compare::sort_by_key;
pub use map::Map;
use tollgate_go::url::Url;

use crate::Arena;
use crate::error::{Error, Result, invalid};
use crate::scalar::{Cidr, Format, Quantity, Semver, Timestamp};

/// How deep JSON may nest, and any value that is compared or printed.
const MAX_NESTING: usize = 512;

/// One level further down than `depth`, unless that is too deep.
pub fn deeper(depth: usize) -> Result<usize> {
    if depth >= MAX_NESTING {
        return Err(too_deep());
    }
    Ok(depth + 1)
}

fn too_deep() -> Error {
    Error::too_large("a value nests deeper than 512 levels")
}

/// The value of an expression.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant is the CEL type of the same name")]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Value<'a>]),
    Map(Map<'a>),
    Object(&'a Object<'a>),
    Optional(Option<&'a Value<'a>>),
    Type(&'a str),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(&'a Timestamp),
    Quantity(&'a Quantity<'a>),
    Ip(&'a IpAddr),
    Cidr(&'a Cidr),
    Url(&'a Url<'a>),
    Semver(&'a Semver<'a>),
    Format(Format),
    /// The authorizer, or an access check that is being put together.
    Check(&'a Check<'a>),
    Decision(&'a Decision<'a>),
}

/// What `Object{...}`, `Object.spec{...}` or `JSONPatch{...}` gives.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// The name before the braces.
    pub type_name: &'a str,
    /// The fields that were set.
    pub fields: Map<'a>,
}

impl<'a> Value<'a> {
    /// The timestamp at these seconds after 1970.
    pub fn timestamp(seconds: i64, arena: &'a Arena) -> Result<Self> {
        Ok(Self::Timestamp(arena.alloc(Timestamp::from_seconds(seconds)?)))
    }

    /// The name of the value's type, as `type()` gives it.
    pub fn type_name(self) -> &'a str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Object(object) => object.type_name,
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Url(_) => "kubernetes.URL",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Check(check) => check.stage.type_name(),
            Self::Decision(_) => "kubernetes.authorization.Decision",
        }
    }

    /// The field of a map or an object.
    #[inline]
    pub fn field(self, name: &str) -> Option<Self> {
        self.as_map()?.field(name)
    }

    /// The entries of a map, or the fields of an object.
    #[inline]
    pub fn as_map(self) -> Option<Map<'a>> {
        match self {
            Self::Map(map) => Some(map),
            Self::Object(object) => Some(object.fields),
            _ => None,
        }
    }

    /// Checks that each object within an apply configuration is named after the path of its field.
    /// `path` is `Object` for the whole configuration.
    pub fn check_type_names(self, path: &str) -> Result<()> {
        self.check_names_below(path, 0)
    }

    fn check_names_below(self, path: &str, depth: usize) -> Result<()> {
        let depth = deeper(depth)?;
        match self {
            Self::Object(Object { type_name, .. }) if *type_name != path => Err(invalid!(
                "unexpected type name {type_name:?}, expected {path:?}, which matches field name \
                 path from root Object type"
            )),
            Self::List(items) => items.iter().try_for_each(|it| it.check_names_below(path, depth)),
            _ => self.as_map().map_or(&[][..], Map::entries).iter().try_for_each(|entry| {
                let (Self::String(key), value) = entry else { return Ok(()) };
                value.check_names_below(&format!("{path}.{key}"), depth)
            }),
        }
    }
}
