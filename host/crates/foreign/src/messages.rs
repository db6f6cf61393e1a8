//! This module reads the denials and warnings of other engines' servers, to tell which policy each
//! one is from.

use tollgate_api::document;

/// What one policy said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The policy's name in its own engine. None if the answer does not tell.
    pub policy: Option<String>,
    pub text: String,
}

/// Splits the message of a denial, or one warning, that came from the webhook at `path`. There is
/// always at least one statement. `is_known` settles the forms that any webhook might use by chance.
pub fn statements(path: &str, text: &str, is_known: &dyn Fn(&str) -> bool) -> Vec<Statement> {
    let named = kyverno_table(text)
        .or_else(|| kyverno_cel(text))
        .or_else(|| kyverno_mutation(text))
        .or_else(|| kyverno_warning(text, is_known))
        .or_else(|| gatekeeper(path, text, is_known))
        .filter(|named| !named.is_empty());
    named.unwrap_or_else(|| {
        vec![Statement { policy: kubewarden(path, is_known), text: text.trim().to_owned() }]
    })
}

fn statement(policy: &str, text: &str) -> Statement {
    Statement { policy: Some(policy.to_owned()), text: text.trim().to_owned() }
}

fn is_name(text: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    !text.is_empty() && text.chars().all(is_allowed)
}

/// A ClusterPolicy's denial ends with YAML: policies, then rules, then messages.
fn kyverno_table(text: &str) -> Option<Vec<Statement>> {
    let (_, table) = text.split_once(" was blocked due to the following policies")?;
    let (_, table) = document::values(table.trim_start().as_bytes()).ok()?.pop()?;
    let mut statements = Vec::new();
    for (policy, rules) in table.as_object()? {
        let rules = rules.as_object()?.iter();
        let texts: Vec<_> = rules
            .map(|(rule, text)| format!("{rule}: {}", text.as_str().unwrap_or_default()))
            .collect();
        statements.push(statement(policy, &texts.join("; ")));
    }
    Some(statements)
}

/// `Policy NAME failed: TEXT; Policy NAME error: TEXT`
fn kyverno_cel(text: &str) -> Option<Vec<Statement>> {
    separated(text, "; ", |part| {
        let (name, rest) = part.strip_prefix("Policy ")?.split_once(' ')?;
        Some((name, rest.strip_prefix("failed:").or_else(|| rest.strip_prefix("error:"))?))
    })
}

/// The failure of a ClusterPolicy's mutation, or of MutatingPolicies.
fn kyverno_mutation(text: &str) -> Option<Vec<Statement>> {
    if let Some(rest) = text.strip_prefix("mutation policy ") {
        let (name, cause) = rest.split_once(" error: ")?;
        return is_name(name).then(|| vec![statement(name, cause)]);
    }
    let (_, errors) = text.strip_prefix("Resource: ")?.split_once(", Errors: [")?;
    separated(errors.strip_suffix(']')?, " ", |part| {
        let rest = part.strip_prefix("Policy ")?;
        let (name, cause) = rest.split_once(':').filter(|(name, _)| is_name(name))?;
        Some((name, cause))
    })
}

/// `policy NAME.RULE: TEXT`, where either name may hold dots.
fn kyverno_warning(text: &str, is_known: &dyn Fn(&str) -> bool) -> Option<Vec<Statement>> {
    let rest = text.strip_prefix("policy ")?;
    let (both, _) = rest.split_once(": ")?;
    let mut names = both.match_indices('.').map(|(dot, _)| &both[..dot]).filter(|it| is_name(it));
    let name = names.clone().filter(|name| is_known(name)).last().or_else(|| names.next())?;
    Some(vec![statement(name, &rest[name.len() + 1..])])
}

/// A line of `[CONSTRAINT] TEXT` for each violation.
fn gatekeeper(path: &str, text: &str, is_known: &dyn Fn(&str) -> bool) -> Option<Vec<Statement>> {
    let statements = separated(text, "\n", |part| part.strip_prefix('[')?.split_once("] "))?;
    let names_ours = statements.iter().filter_map(|it| it.policy.as_deref()).any(is_known);
    (path.ends_with("/v1/admit") || names_ours).then_some(statements)
}

/// Kubewarden's message is the policy's own, and the path names the policy.
fn kubewarden(path: &str, is_known: &dyn Fn(&str) -> bool) -> Option<String> {
    let id = path.strip_prefix("/validate/")?;
    let is_of_a_resource = id.starts_with("clusterwide-") || id.starts_with("namespaced-");
    (is_of_a_resource || is_known(id)).then(|| id.to_owned())
}

/// The ids that Kubewarden's controller may give to the policy or group of this name.
pub fn kubewarden_ids(namespace: Option<&str>, name: &str) -> [String; 2] {
    ["", "group-"].map(|group| match namespace {
        Some(namespace) => format!("namespaced-{group}{namespace}-{name}"),
        None => format!("clusterwide-{group}{name}"),
    })
}

/// Splits a text at each separator that is followed by a head. `head` gives the policy's name, and
/// all that follows the head. None unless the text starts with one.
fn separated<'a>(
    text: &'a str,
    separator: &str,
    head: impl Fn(&'a str) -> Option<(&'a str, &'a str)>,
) -> Option<Vec<Statement>> {
    /// A head is no longer, and a search for its end must not go through the whole text.
    const MAX_HEAD_BYTES: usize = 300;
    let head_at = |start: usize| {
        let end = text.floor_char_boundary(start + MAX_HEAD_BYTES);
        let (name, rest) = head(&text[start..end]).filter(|(name, _)| is_name(name))?;
        Some((name, end - rest.len()))
    };
    let (mut name, mut start) = head_at(0)?;
    let mut statements = Vec::new();
    for (at, _) in text.match_indices(separator) {
        if at >= start
            && let Some(next) = head_at(at + separator.len())
        {
            statements.push(statement(name, &text[start..at]));
            (name, start) = next;
        }
    }
    statements.push(statement(name, &text[start..]));
    Some(statements)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &str, text: &str) -> Vec<String> {
        let show = |it: Statement| format!("{}={}", it.policy.unwrap_or("?".into()), it.text);
        statements(path, text, &|name| ["a.b", "ours"].contains(&name))
            .into_iter()
            .map(show)
            .collect()
    }

    const FORMS: [(&str, &str, &[&str]); 16] = [
        (
            "/validate/fail",
            "\n\nresource Pod/shop/web was blocked due to the following policies \n\n\
             one:\n  r: 'validation error: no.\n    two: here'\n  s: also\n\"2\":\n  r: no way\n",
            &["one=r: validation error: no. two: here; s: also", "2=r: no way"],
        ),
        (
            "/vpol/one/two",
            "Policy one failed: no; Policy of ours; Policy two error: no such key",
            &["one=no; Policy of ours", "two=no such key"],
        ),
        ("/vpol/one", "Policy one failed: ", &["one="]),
        ("/mutate/fail", "mutation policy one error: it failed", &["one=it failed"]),
        (
            "/mpol/one/two",
            "Resource: shop/web, Kind: Pod, Errors: [Policy one: no key Policy two: bad type]",
            &["one=no key", "two=bad type"],
        ),
        ("/validate/fail", "policy one.r.s: no", &["one=r.s: no"]),
        ("/validate/fail", "policy a.b.r: no", &["a.b=r: no"]),
        ("/v1/admit", "[one] no\n[Note] more\n[two] no", &["one=no\n[Note] more", "two=no"]),
        ("/proxy", "[ours] no", &["ours=no"]),
        ("/validate", "[error] no", &["?=[error] no"]),
        ("/validate/clusterwide-one", "no", &["clusterwide-one=no"]),
        ("/validate/ours", "no", &["ours=no"]),
        ("/validate/pods", "no", &["?=no"]),
        ("/validate", "Policy violation: no", &["?=Policy violation: no"]),
        ("/validate", "policy check failed: no", &["?=policy check failed: no"]),
        ("/validate", "", &["?="]),
    ];

    #[test]
    fn each_form_gives_its_policies() {
        for (path, text, expected) in FORMS {
            assert_eq!(read(path, text), expected, "{text}");
        }
    }

    #[test]
    fn any_splice_of_two_forms_gives_a_statement() {
        for (path, first, _) in FORMS {
            for (_, second, _) in FORMS {
                for cut in 0..=first.len() {
                    let filler = "é".repeat(cut * 7 % 160);
                    let text = format!("{}{filler}{second}", &first[..cut]);
                    assert!(!read(path, &text).is_empty(), "{text}");
                }
            }
        }
    }
}
