//! The values of `format` that OPA checks. Any other fits every text.

use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::civil::{Date, Time};
use tollgate_go::url::Url;

use super::Schema;
use crate::Error;

const LABEL: &str = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
const ATOMS: &str = r#"[^\x00- "(),.:;<>@\[\\\]]+(\.[^\x00- "(),.:;<>@\[\\\]]+)*"#;
const POINTER: &str = "(/([^~/]|~[01])*)*";

fn is_date(text: &str) -> bool {
    text.len() == 10 && Date::strptime("%Y-%m-%d", text).is_ok()
}

impl Schema<'_> {
    pub(super) fn has_format(&self, format: &str, text: &str) -> Result<bool, Error> {
        let fits = |pattern: &str, text: &str| {
            Ok::<_, Error>(self.fits(&format!("^({pattern})$"), text)? == Some(true))
        };
        let is_time = |text: &str| {
            let is_shaped = fits(r"\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d)?", text)?;
            Ok::<_, Error>(is_shaped && Time::strptime("%H:%M:%S", &text[..8]).is_ok())
        };
        let url = || Url::parse(text).ok().filter(|_| !text.contains('\\'));
        Ok(match format {
            "date" => is_date(text),
            "time" => is_time(text)?,
            "date-time" => match text.split_once('T') {
                Some((date, time)) => {
                    is_date(date) && is_time(time)? && time.contains(['Z', '+', '-'])
                }
                None => is_date(text) || is_time(text)?,
            },
            "hostname" => text.len() < 256 && fits(&format!(r"{LABEL}(\.{LABEL})*"), text)?,
            "email" | "idn-email" => {
                fits(&format!("{ATOMS}@{ATOMS}|[^<>@]*<{ATOMS}@{ATOMS}>"), text.trim())?
            }
            "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
            "uri" | "iri" => url().is_some_and(|it| !it.scheme().is_empty()),
            "uri-reference" | "iri-reference" => url().is_some(),
            "uri-template" => url().is_some() && fits(r"([^{]*(\{[^}]*\})?)*", text)?,
            "uuid" => fits("(?i)[a-f0-9]{8}(-[a-f0-9]{4}){3}-[a-f0-9]{12}", text)?,
            "regex" => self.fits(text, "")?.is_some(),
            "json-pointer" => fits(POINTER, text)?,
            "relative-json-pointer" => fits(&format!("(0|[1-9][0-9]*)(#|{POINTER})"), text)?,
            _ => true,
        })
    }
}
