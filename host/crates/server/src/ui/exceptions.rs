//! The status page's table of exceptions, with those that are about to expire or unused first.

use super::html::{cell, count_cell, element, minute, table, time_cell};
use super::view::View;

const COLUMNS: [(&str, &str); 5] = [
    ("Exception", ""),
    ("State", "medium"),
    ("Uses", "number"),
    ("Last used", "medium"),
    ("Expires", "medium"),
];

pub fn render(view: &View) -> String {
    if view.exceptions.is_empty() {
        return String::new();
    }
    let rows = view.exceptions.iter().map(|row| {
        let activity = &row.activity;
        let state = match () {
            () if row.is_expired => cell("none", "Expired"),
            () if row.expires_soon => cell("warn", "Expires soon"),
            () if row.is_unused => cell("warn", "Unused"),
            () => cell("", "In use"),
        };
        [
            cell("wide name", &activity.name)
                .with_detail(format!("counted since {}", minute(activity.since))),
            state,
            count_cell("number", activity.uses),
            time_cell(activity.last_used, view.time, "never"),
            time_cell(activity.expires, view.time, "never"),
        ]
    });
    element("h2", "", "Exceptions") + &table(&COLUMNS, rows)
}
