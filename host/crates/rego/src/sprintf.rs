//! This module implements Rego's `sprintf`, which is Go's, down to its errors for a wrong verb.

use std::iter::Peekable;
use std::str::Chars;

use tollgate_api::review::Fault;

use super::term::{Term, go_quoted};

const MAX_BYTES: usize = 4 << 20;
const MAX_WIDTH: usize = 10_000;

/// OPA passes a number to Go's `Sprintf` as a number, and any other value as its text.
pub enum Operand {
    Int(i128),
    Float(f64),
    Text(String),
    /// A value of the Go type with that name, which only `%v` and the verbs listed last can print.
    Other(&'static str, String, &'static str),
}

#[derive(Default)]
struct Spec {
    flags: String,
    width: usize,
    precision: Option<usize>,
}

pub fn sprintf(format: &str, arguments: &[Term]) -> Result<String, Fault> {
    formatted(format, &arguments.iter().map(Operand::from).collect::<Vec<_>>())
}

pub fn formatted(format: &str, operands: &[Operand]) -> Result<String, Fault> {
    let (mut out, mut chars) = (String::new(), format.chars().peekable());
    let (mut next, mut reordered) = (0, false);
    while let Some(c) = chars.next() {
        if c != '%' {
            out.push(c);
            continue;
        }
        let spec = Spec::read(&mut chars);
        let index = chars.next_if_eq(&'[').map(|_| number(&mut chars).checked_sub(1));
        let mut is_in_range = true;
        if let Some(index) = index {
            let index = index.filter(|at| chars.next_if_eq(&']').is_some() && *at < operands.len());
            (next, reordered, is_in_range) = (index.unwrap_or(next), true, index.is_some());
        }
        match (chars.next(), operands.get(next)) {
            (None, _) => out += "%!(NOVERB)",
            (Some('%'), _) => out.push('%'),
            (Some(verb), _) if !is_in_range => out += &format!("%!{verb}(BADINDEX)"),
            (Some(verb), None) => out += &format!("%!{verb}(MISSING)"),
            (Some(verb), Some(operand)) => {
                let unfit = || format!("%!{verb}({})", operand.described(&spec));
                out += &operand.formatted(verb, &spec).unwrap_or_else(unfit);
                next += 1;
            }
        }
        if out.len() > MAX_BYTES {
            return Err(Fault::Error("the result of sprintf is over 4 MiB".into()));
        }
    }
    if !reordered && next < operands.len() {
        let extra = operands[next..].iter().map(|each| each.described(&Spec::default()));
        out += &format!("%!(EXTRA {})", extra.collect::<Vec<_>>().join(", "));
    }
    Ok(out)
}

fn number(chars: &mut Peekable<Chars>) -> usize {
    let digits = std::iter::from_fn(|| chars.next_if(char::is_ascii_digit)?.to_digit(10));
    digits.fold(0, |number, digit| (number * 10 + digit as usize).min(MAX_WIDTH))
}

impl Spec {
    fn read(chars: &mut Peekable<Chars>) -> Self {
        Self {
            flags: std::iter::from_fn(|| chars.next_if(|c| "+-# 0".contains(*c))).collect(),
            width: number(chars),
            precision: chars.next_if_eq(&'.').map(|_| number(chars)),
        }
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn padded(&self, sign: &str, body: &str) -> String {
        let missing = self.width.saturating_sub(sign.len() + body.chars().count());
        match (self.has('-'), self.has('0')) {
            (true, _) => format!("{sign}{body}{}", " ".repeat(missing)),
            (false, true) => format!("{sign}{}{body}", "0".repeat(missing)),
            (false, false) => format!("{}{sign}{body}", " ".repeat(missing)),
        }
    }

    fn signed(&self, verb: char, is_negative: bool, body: &str) -> String {
        let sign = match () {
            () if is_negative => "-",
            () if self.has('+') && verb != 'v' => "+",
            () if self.has(' ') => " ",
            () => "",
        };
        self.padded(sign, body)
    }
}

impl From<&Term> for Operand {
    fn from(term: &Term) -> Self {
        match term {
            Term::Number(number) => number.0.parse().map_or(Self::Float(number.float()), Self::Int),
            Term::String(text) => Self::Text(text.clone()),
            other => Self::Text(other.to_string()),
        }
    }
}

impl Operand {
    fn go_type(&self) -> &'static str {
        match self {
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::Other(name, ..) => name,
        }
    }

    fn described(&self, spec: &Spec) -> String {
        if self.go_type() == "<nil>" {
            return "<nil>".into();
        }
        format!("{}={}", self.go_type(), self.formatted('v', spec).unwrap_or_default())
    }

    /// None if the verb is not for this type.
    fn formatted(&self, verb: char, spec: &Spec) -> Option<String> {
        let formatted = match self {
            _ if verb == 'T' => return Some(spec.padded("", self.go_type())),
            Self::Int(value) => integer(*value, verb, spec)?,
            Self::Float(value) => {
                spec.signed(verb, value.is_sign_negative(), &float(value.abs(), verb, spec)?)
            }
            Self::Other(_, _, verbs) if verb != 'v' && !verbs.contains(verb) => return None,
            Self::Other(_, text, _) if verb == 't' => spec.padded("", text),
            Self::Text(text) | Self::Other(_, text, _) => {
                let text: String =
                    text.chars().take(spec.precision.unwrap_or(usize::MAX)).collect();
                let body = match verb {
                    'v' if spec.has('#') => go_quoted(&text),
                    'q' => go_quoted(&text),
                    'v' | 's' => text,
                    'x' | 'X' => hex::encode(text),
                    _ => return None,
                };
                spec.padded("", &body)
            }
        };
        Some(if "XEG".contains(verb) { formatted.to_uppercase() } else { formatted })
    }
}

fn integer(value: i128, verb: char, spec: &Spec) -> Option<String> {
    let (size, least) = (value.unsigned_abs(), spec.precision.unwrap_or(0));
    let character = || u32::try_from(value).ok().and_then(char::from_u32).unwrap_or('\u{fffd}');
    let (prefix, digits) = match verb {
        'v' | 'd' => ("", format!("{size:0least$}")),
        'b' => ("0b", format!("{size:0least$b}")),
        'o' => ("0", format!("{size:0least$o}")),
        'x' | 'X' => ("0x", format!("{size:0least$x}")),
        'c' => return Some(spec.padded("", &character().to_string())),
        'q' => return Some(spec.padded("", &format!("'{}'", character().escape_debug()))),
        'U' => return Some(spec.padded("", &format!("U+{size:04X}"))),
        _ => return None,
    };
    let prefix = if spec.has('#') { prefix } else { "" };
    Some(spec.signed(verb, value < 0, &format!("{prefix}{digits}")))
}

fn float(size: f64, verb: char, spec: &Spec) -> Option<String> {
    let decimals = spec.precision.unwrap_or(6);
    match verb {
        'f' | 'F' => Some(format!("{size:.decimals$}")),
        'e' | 'E' => scientific(&format!("{size:.decimals$e}")).map(|(text, _)| text),
        'v' | 'g' | 'G' => {
            let digits = spec.precision.map(|digits| digits.max(1));
            let rounded: f64 = match digits {
                Some(digits) => format!("{size:.*e}", digits - 1).parse().ok()?,
                None => size,
            };
            let (text, exponent) = scientific(&format!("{rounded:e}"))?;
            let is_plain = (-4..digits.unwrap_or(6) as i32).contains(&exponent);
            Some(if is_plain { rounded.to_string() } else { text })
        }
        _ => None,
    }
}

/// Rust's `1.5e3` as Go's `1.5e+03`, with its exponent.
fn scientific(text: &str) -> Option<(String, i32)> {
    let (mantissa, exponent) = text.split_once('e')?;
    let exponent = exponent.parse().ok()?;
    Some((format!("{mantissa}e{exponent:+03}"), exponent))
}
