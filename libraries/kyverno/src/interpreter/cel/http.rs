//! The library `http`. A client is a map that holds its `caBundle`.

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Int, Map, Null, String};

use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::host::Host;
use crate::interpreter::json::{self, Json};
use crate::interpreter::service;

pub fn call<'v>(
    host: &dyn Host,
    name: &str,
    arguments: &[Value<'v>],
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let (client, arguments) = match arguments {
        [pem @ String(_)] if name == "http.Client" => {
            return Ok(json::map([("caBundle", *pem)], arena));
        }
        [client, rest @ ..] if name.starts_with('.') => (*client, rest),
        all => (Null, all),
    };
    let (url, body, rest) = match arguments {
        [String(url), body, rest @ ..] if name.ends_with(".Post") => (url, Some(*body), rest),
        [String(url), rest @ ..] => (url, None, rest),
        _ => return Err(no_overload(name)),
    };
    let headers = match rest {
        [] => Null,
        [headers @ Map(_)] => *headers,
        _ => return Err(no_overload(name)),
    };
    let call = service::request(url, headers, client.at("caBundle").text(), body)?;
    let response = host.send(&call).map_err(|why| invalid(format!("request failed: {why}")))?;

    // Any status is an answer. A map gains the status, and any other body is put beside it.
    let body = json::with_doubles(json::read_copy(&response.body, arena).unwrap_or(Null), arena);
    let status = ("statusCode", Int(response.status.into()));
    Ok(match body {
        Map(_) => json::map(body.members().chain([status]), arena),
        _ => json::map([("body", body), status], arena),
    })
}
