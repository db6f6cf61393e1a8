//! The builtins that write and read other formats.

use serde_json::{Value, json};
use tollgate_yaml::Duplicates;
use uuid::{Uuid, Variant};

use crate::{Builtin, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "hex.encode" => plain!(|call| hex::encode(call.text(0)?)),
        "hex.decode" => plain!(|call| String::from_utf8_lossy(&hex::decode(call.text(0)?).ok()?)),
        "yaml.marshal" => plain!(|call| serde_saphyr::to_string(&call.json(0)?).ok()?),
        "yaml.unmarshal" => plain!(|call| from_yaml(call.text(0)?)?),
        "yaml.is_valid" => plain!(|call| call.parses(from_yaml)),
        "json.marshal_with_options" => {
            plain!(|call| marshalled(call.arguments.first()?, &call.json(1)?)?)
        }
        "uuid.parse" => plain!(|call| described(call.text(0)?.parse().ok()?)),
        _ => return None,
    })
}

fn marshalled(term: &Term, options: &Value) -> Option<String> {
    let options = options.as_object()?;
    if options.keys().any(|key| !["indent", "prefix", "pretty"].contains(&key.as_str())) {
        return None;
    }
    let indent = options.get("indent").map_or(Some("\t"), Value::as_str)?;
    let prefix = options.get("prefix").map_or(Some(""), Value::as_str)?;
    let is_pretty = options.get("pretty").map_or(Some(!options.is_empty()), Value::as_bool)?;
    let compact = term.to_json();
    Some(if is_pretty { indented(&compact, prefix, indent) } else { compact })
}

/// Puts each item of compact JSON on a line of its own. Numbers and escapes stay as they are.
fn indented(compact: &str, prefix: &str, indent: &str) -> String {
    let mut out = String::from(prefix);
    let mut depth = 0;
    let mut is_in_string = false;
    let mut letters = compact.chars().peekable();
    while let Some(letter) = letters.next() {
        if !is_in_string && "]}".contains(letter) {
            depth -= 1;
            out.extend(["\n", prefix, &indent.repeat(depth)]);
        }
        out.push(letter);
        match letter {
            '"' => is_in_string = !is_in_string,
            '\\' => out.extend(letters.next()),
            _ if is_in_string => {}
            ':' => out.push(' '),
            '[' | '{' if matches!(letters.peek(), Some(']' | '}')) => out.extend(letters.next()),
            '[' | '{' | ',' => {
                depth += usize::from(letter != ',');
                out.extend(["\n", prefix, &indent.repeat(depth)]);
            }
            _ => {}
        }
    }
    out
}

fn described(uuid: Uuid) -> Value {
    let variant = match uuid.get_variant() {
        Variant::RFC4122 => "RFC4122",
        Variant::Microsoft => "Microsoft",
        Variant::NCS => "Reserved",
        _ => "Future",
    };
    let version = uuid.get_version_num();
    let (low, middle, high, rest) = uuid.as_fields();
    let mut fields = json!({"version": version, "variant": variant});
    if version == 1 || version == 2 {
        /// The tenths of a microsecond from 1582, where a UUID's time starts, to 1970.
        const TO_UNIX: i64 = 0x01B2_1DD2_1381_4000;
        let ticks = i64::from(high & 0xfff) << 48 | i64::from(middle) << 32 | i64::from(low);
        fields["time"] = (ticks - TO_UNIX).wrapping_mul(100).into();
        fields["nodeid"] =
            rest[2..].iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join("-").into();
        fields["macvariables"] =
            ["global:unicast", "global:multicast", "local:unicast", "local:multicast"]
                [usize::from(rest[2] & 3)]
            .into();
        fields["clocksequence"] = (u16::from_be_bytes([rest[0], rest[1]]) & 0x3fff).into();
    }
    if version == 2 {
        let domain = ["Person", "Group", "Org"].get(usize::from(rest[1]));
        fields["domain"] =
            domain.map_or(format!("Domain{}", rest[1]), |name| (*name).into()).into();
        fields["id"] = low.into();
    }
    fields
}

/// The first document. As in OPA, of two equal keys the last counts.
fn from_yaml(text: &str) -> Option<Value> {
    let mut first = Value::Null;
    let read = tollgate_yaml::read(text, Duplicates::LastWins, |document| {
        first = document.value;
        None
    });
    read.ok().map(|()| first)
}
