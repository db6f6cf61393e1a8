//! This module prints what each revision has done on all replicas, and what may be ready to go:
//! policies that have matched nothing, and exceptions that are unused or about to expire.

use std::io::{self, Write};

use tollgate_api::config::Counts;
use tollgate_cluster::summary::{ExceptionRow, Summary};

use crate::style::{NOTE, plain};

pub fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let counted = || summary.policies.iter().filter_map(|row| Some((row, row.usage.as_ref()?)));
    let used = counted().filter_map(|(row, usage)| Some((row, usage, usage.last_matched?)));
    for (position, (row, usage, last)) in used.enumerate() {
        if position == 0 {
            writeln!(
                out,
                "\nMATCHED   DENIED    PATCHED   WOULD DENY  WOULD PATCH  FAULTS    \
                 SINCE                 LAST MATCH            POLICY"
            )?;
        }
        let Counts { matched, denied, patched, would_deny, would_patch, faults, .. } = usage.counts;
        writeln!(
            out,
            "{matched:<9} {denied:<9} {patched:<9} {would_deny:<11} {would_patch:<12} {faults:<9} \
             {}  {last}  {}",
            usage.since,
            plain(&row.name)
        )?;
    }
    let unmatched = counted().filter(|(_, usage)| usage.last_matched.is_none());
    let mut notes: Vec<_> = unmatched
        .map(|(row, usage)| {
            ("unused", format!("policy {} has matched nothing since {}", row.name, usage.since))
        })
        .collect();
    notes.extend(summary.exceptions.iter().flat_map(about_exception));
    notes.extend(summary.caveats.iter().map(|caveat| ("incomplete", caveat.clone())));
    if !notes.is_empty() {
        writeln!(out)?;
    }
    for (label, note) in notes {
        writeln!(out, "  {NOTE}{label}:{NOTE:#} {}", plain(&note))?;
    }
    Ok(())
}

fn about_exception(row: &ExceptionRow) -> Vec<(&'static str, String)> {
    let name = &row.activity.name;
    let expiry = row.activity.expires.unwrap_or_default();
    if row.is_expired {
        return vec![("expired", format!("{name} expired at {expiry}"))];
    }
    let mut notes = Vec::new();
    if row.expires_soon {
        notes.push(("expiring", format!("{name} expires at {expiry}")));
    }
    if row.is_unused {
        let since = row.activity.last_used.unwrap_or(row.activity.since);
        notes.push(("unused", format!("{name} has covered no request since {since}")));
    }
    notes
}
