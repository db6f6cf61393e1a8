//! This module finds the line of a field, for error messages. It parses the file again, so a file
//! with no error pays nothing.

use serde_saphyr::granit_parser::{Event, Options, Parser};

/// A mapping or sequence that the parser is inside.
struct Frame {
    is_mapping: bool,
    nodes: usize,
    /// The key or index of the node that is being read.
    step: String,
    /// Whether it is the wanted document, or within it.
    is_wanted: bool,
}

/// The line of the field at `path`, or of its nearest parent, in the document that starts on `line`.
pub fn line_of(file: &[u8], line: usize, path: &[String]) -> usize {
    let mut nearest = line;
    each_field(file, line, |steps, found| {
        if path.starts_with(steps) {
            nearest = found;
        }
    });
    nearest
}

/// The line of the first key of this name anywhere below `path`.
pub fn line_of_key(file: &[u8], line: usize, path: &[String], key: &str) -> Option<usize> {
    let mut first = None;
    each_field(file, line, |steps, found| {
        if steps.len() > path.len() && steps.starts_with(path) && steps[steps.len() - 1] == key {
            first.get_or_insert(found);
        }
    });
    first
}

/// Calls `visit` with the path and the line of each key and list item.
fn each_field(file: &[u8], line: usize, mut visit: impl FnMut(&[String], usize)) {
    let text = encoding_rs::UTF_8.decode(file).0;
    let mut options = Options::default();
    options.strict_indentation = false;
    let mut open: Vec<Frame> = Vec::new();
    for (event, span) in Parser::new_from_str_with_options(&text, options).map_while(Result::ok) {
        let is_inside = open.last().is_some_and(|frame| frame.is_wanted);
        if let Event::MappingEnd { .. } | Event::SequenceEnd { .. } = event {
            open.pop();
            if is_inside && !open.last().is_some_and(|frame| frame.is_wanted) {
                return;
            }
        }
        if let Some(parent) = open.last_mut().filter(|_| is_inside && event.is_node()) {
            parent.nodes += 1;
            if !parent.is_mapping || parent.nodes % 2 == 1 {
                parent.step = match parent.is_mapping {
                    true => event.scalar().map_or("", |(key, _)| key).to_owned(),
                    false => (parent.nodes - 1).to_string(),
                };
                let steps =
                    open.iter().filter(|frame| frame.is_wanted).map(|frame| frame.step.clone());
                visit(&steps.collect::<Vec<_>>(), span.start.line());
            }
        }
        if let Event::MappingStart { .. } | Event::SequenceStart { .. } = event {
            let is_mapping = matches!(event, Event::MappingStart { .. });
            let is_wanted = is_inside || (is_mapping && span.start.line() == line);
            open.push(Frame { is_mapping, nodes: 0, step: String::new(), is_wanted });
        }
    }
}
