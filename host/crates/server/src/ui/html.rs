//! These functions write the status page's elements, and are the only place where text enters it.

use jiff::Timestamp;
use quick_xml::escape::escape;
use tollgate_api::redact::is_special;

/// A character that reorders text could make one name look like another.
fn text_of(text: &str) -> String {
    let is_hidden = |character| character != '\n' && is_special(character);
    escape(text.replace(is_hidden, " ")).into_owned()
}

pub fn element(tag: &'static str, class: &'static str, text: impl ToString) -> String {
    format!("<{tag} class=\"{class}\">{}</{tag}>", text_of(&text.to_string()))
}

pub fn paragraphs(class: &'static str, texts: &[String]) -> String {
    texts.iter().map(|text| element("p", class, text)).collect()
}

pub fn fact(name: &str, class: &'static str, value: impl ToString) -> String {
    format!("<div>{}{}</div>", element("dt", "", name), element("dd", class, value))
}

/// A part that folds. `name` lets it stay as the reader left it across a refresh.
pub fn folding(name: &str, is_open: bool, summary_html: &str, body_html: &str) -> String {
    let open = if is_open { " open" } else { "" };
    format!(
        "<details class=\"item\" data-name=\"{}\"{open}><summary>{summary_html}</summary>{body_html}</details>",
        text_of(name)
    )
}

pub fn second(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub fn minute(time: Timestamp) -> String {
    time.strftime("%b %-d, %H:%M UTC").to_string()
}

/// Such as `3 min ago` or `in 2 days`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    let seconds = now.as_second() - time.as_second();
    let span = match seconds.abs() {
        0..60 => return "just now".into(),
        span @ 60..7200 => format!("{} min", span / 60),
        span @ 7200..172_800 => format!("{} hours", span / 3600),
        span => format!("{} days", span / 86_400),
    };
    if seconds > 0 { format!("{span} ago") } else { format!("in {span}") }
}

/// Such as `1 request` or `2 requests`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A message of the command line, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let mut characters = message.chars();
    let first = characters.next().unwrap_or_default().to_ascii_uppercase();
    format!("{first}{}.", characters.as_str())
}

/// The script searches the text of a cell with the class `key`, and the start of one with `digest`.
pub struct Cell {
    class: &'static str,
    text: String,
    /// A smaller second line.
    detail: String,
    /// What the column sorts by, if not the text.
    order: Option<u128>,
}

pub fn cell(class: &'static str, text: impl ToString) -> Cell {
    Cell { class, text: text.to_string(), detail: String::new(), order: None }
}

/// `class` is for a count above zero.
pub fn count_cell(class: &'static str, count: u64) -> Cell {
    cell(if count > 0 { class } else { "number none" }, count).ordered_by(count)
}

/// For a number that is not known, which is not the same as zero.
pub fn unknown_cell() -> Cell {
    cell("number none", "–").ordered_by(0_u8)
}

pub fn time_cell(time: Option<Timestamp>, now: Timestamp, otherwise: &str) -> Cell {
    let Some(time) = time else { return cell("none", otherwise).ordered_by(0_u8) };
    let order = u64::try_from(time.as_second()).unwrap_or_default();
    cell("time", relative(time, now)).with_detail(minute(time)).ordered_by(order)
}

impl Cell {
    pub fn with_detail(self, detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..self }
    }

    pub fn ordered_by(self, order: impl Into<u128>) -> Self {
        Self { order: Some(order.into()), ..self }
    }

    /// On a phone a row is a card, and each cell shows its own heading.
    fn render(&self, heading: &str) -> String {
        let order = self.order.map(|order| format!(" data-order=\"{order}\"")).unwrap_or_default();
        let detail = match self.detail.is_empty() {
            true => String::new(),
            false => format!(" {}", element("small", "", &self.detail)),
        };
        format!(
            "<td class=\"{}\" data-heading=\"{heading}\"{order}>{}{detail}</td>",
            self.class,
            text_of(&self.text)
        )
    }
}

/// Each column has a heading, and a class that sets its width.
pub fn table(
    columns: &[(&'static str, &'static str)],
    rows: impl Iterator<Item = impl AsRef<[Cell]>>,
) -> String {
    let headings = columns
        .iter()
        .map(|(heading, class)| format!("<th class=\"{class}\"><button>{heading}</button></th>"));
    let row = |cells: &[Cell]| {
        let cells = cells.iter().zip(columns).map(|(cell, (heading, _))| cell.render(heading));
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let rows: String = rows.map(|cells| row(cells.as_ref())).collect();
    format!(
        "<table><thead><tr>{}</tr></thead><tbody>{rows}</tbody></table>",
        headings.collect::<String>()
    )
}
