//! Kubernetes' named string formats, with the faults that it reports for each.
//!
//! Kubernetes checks most of them with regular expressions, which its messages quote. They are
//! checked here by plain loops, so that no pattern has to be compiled.

use tollgate_go::url::Url;

use super::{Timestamp, split_digits};

const LABEL_FAULT: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric \
    characters or '-', and must start and end with an alphanumeric character (e.g. 'my-name',  or \
    '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const SUBDOMAIN_FAULT: &str = "a lowercase RFC 1123 subdomain must consist of lower case \
    alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character \
    (e.g. 'example.com', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const DNS_1035_FAULT: &str = "a DNS-1035 label must consist of lower case alphanumeric characters \
    or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. \
    'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
const NAME_FAULT: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must \
    start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', \
    regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const VALUE_FAULT: &str = "a valid label must be an empty string or consist of alphanumeric \
    characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. \
    'MyValue',  or 'my_value',  or '12345', regex used for validation is \
    '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

type Faults = Vec<String>;
type Validator = fn(&str) -> Faults;

/// Each format's name, the length of pattern that Kubernetes prices it at, and its check.
const FORMATS: [(&str, usize, Validator); 13] = [
    ("dns1123Label", 30, label),
    ("dns1123Subdomain", 60, subdomain),
    ("dns1035Label", 30, dns_1035_label),
    ("dns1123LabelPrefix", 30, |text| label(&completed(text))),
    ("dns1123SubdomainPrefix", 60, |text| subdomain(&completed(text))),
    ("dns1035LabelPrefix", 30, |text| dns_1035_label(&completed(text))),
    ("qualifiedName", 60, qualified_name),
    ("labelValue", 40, |text| faults(text, 63, text.is_empty() || is_name(text), VALUE_FAULT)),
    ("uri", 1103, |text| Url::parse_request(text).err().iter().map(ToString::to_string).collect()),
    ("uuid", 70, |text| unless(is_uuid(text), "does not match the UUID format")),
    ("byte", 84, |text| unless(is_base64(text), "invalid base64")),
    ("date", 71, |text| unless(Timestamp::parse_date(text).is_some(), "invalid date")),
    ("datetime", 71, |text| unless(is_datetime(text), "invalid datetime")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format(usize);

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        FORMATS.iter().position(|format| format.0 == name).map(Self)
    }

    pub fn pattern_length(self) -> usize {
        FORMATS[self.0].1
    }

    pub fn faults(self, text: &str) -> Faults {
        FORMATS[self.0].2(text)
    }
}

fn unless(valid: bool, fault: &str) -> Faults {
    if valid { Vec::new() } else { vec![fault.into()] }
}

fn faults(text: &str, max_length: usize, valid: bool, fault: &str) -> Faults {
    let mut faults = unless(valid, fault);
    if text.len() > max_length {
        faults.insert(0, format!("must be no more than {max_length} characters"));
    }
    faults
}

/// A prefix may end in a dash. Kubernetes puts one letter in place of its last two bytes.
fn completed(prefix: &str) -> String {
    match prefix.as_bytes() {
        [kept @ .., _, b'-'] => format!("{}a", String::from_utf8_lossy(kept)),
        _ => prefix.into(),
    }
}

fn is_word(text: &str, is_letter: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(is_letter))
        && bytes.iter().all(|byte| is_letter(byte) || inner.contains(byte))
}

fn is_label(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_name(text: &str) -> bool {
    is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn label(text: &str) -> Faults {
    let dotted = text.split('.').all(is_label);
    faults(text, 63, is_label(text), if dotted { "must not contain dots" } else { LABEL_FAULT })
}

fn subdomain(text: &str) -> Faults {
    faults(text, 253, text.split('.').all(is_label), SUBDOMAIN_FAULT)
}

fn dns_1035_label(text: &str) -> Faults {
    faults(text, 63, is_label(text) && split_digits(text).0.is_empty(), DNS_1035_FAULT)
}

fn qualified_name(text: &str) -> Faults {
    let (of_prefix, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            return vec![format!(
                "a qualified name {NAME_FAULT} with an optional DNS subdomain prefix and '/' \
                 (e.g. 'example.com/MyName')"
            )];
        }
        Some(("", name)) => (unless(false, "must be non-empty"), name),
        Some((prefix, name)) => (subdomain(prefix), name),
    };
    let mut of_name = unless(!name.is_empty(), "must be non-empty");
    of_name.extend(faults(name, 63, is_name(name), NAME_FAULT));
    let of_prefix = of_prefix.iter().map(|fault| format!("prefix part {fault}"));
    of_prefix.chain(of_name.iter().map(|fault| format!("name part {fault}"))).collect()
}

/// Each dash is optional.
fn is_uuid(text: &str) -> bool {
    let rest = [8, 4, 4, 4, 12].into_iter().try_fold(text, |rest, length| {
        let rest = rest.strip_prefix('-').filter(|_| length != 8).unwrap_or(rest);
        let (group, rest) = rest.split_at_checked(length)?;
        group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(rest)
    });
    rest == Some("")
}

fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - digits.len() <= 2
        && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

fn is_datetime(text: &str) -> bool {
    Timestamp::parse(&text.to_ascii_uppercase()).is_some()
}
