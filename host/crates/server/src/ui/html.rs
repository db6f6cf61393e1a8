//! These functions write the status page's elements, and are the only place where text enters it.

use jiff::Timestamp;
use quick_xml::escape::escape;

pub fn element(tag: &'static str, class: &'static str, text: impl ToString) -> String {
    format!("<{tag} class=\"{class}\">{}</{tag}>", escape(text.to_string()))
}

pub fn fact(name: &str, class: &'static str, value: impl ToString) -> String {
    format!("<div>{}{}</div>", element("dt", "", name), element("dd", class, value))
}

pub fn second(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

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
        let detail =
            if self.detail.is_empty() { String::new() } else { element("small", "", &self.detail) };
        format!(
            "<td class=\"{}\" data-heading=\"{heading}\"{order}>{} {detail}</td>",
            self.class,
            escape(&self.text)
        )
    }
}

/// Each column has a heading, and a class that sets its width.
pub fn table<const N: usize>(
    columns: [(&'static str, &'static str); N],
    rows: impl Iterator<Item = [Cell; N]>,
) -> String {
    let headings = columns
        .map(|(heading, class)| format!("<th class=\"{class}\"><button>{heading}</button></th>"));
    let row = |cells: [Cell; N]| {
        let cells = cells.iter().zip(columns).map(|(cell, (heading, _))| cell.render(heading));
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let rows: String = rows.map(row).collect();
    format!("<table><thead><tr>{}</tr></thead><tbody>{rows}</tbody></table>", headings.concat())
}
