//! This module puts a guest's log and stack into words, for `test` and `check`.

use std::path::Path;

use tollgate_sandbox::{Frame, GuestReport};

/// The lines are yet to be escaped. None starts with the guest's own text, so none can pass for a
/// result or a diff.
pub fn lines(GuestReport { policy, log, stack, .. }: &GuestReport) -> Vec<String> {
    let mut lines = Vec::new();
    if !log.is_empty() {
        lines.push(format!("log of {policy}:"));
    }
    for entry in log {
        let mut text = entry.text.lines();
        let level = entry.level.as_str().to_lowercase();
        lines.push(format!("  {level}: {}", text.next().unwrap_or_default()));
        lines.extend(text.map(|line| format!("  | {}", line.replace('\t', "    "))));
    }
    if !stack.is_empty() {
        let here = std::env::current_dir().unwrap_or_default();
        lines.push(format!("stack of {policy}:"));
        lines.extend(stack.iter().map(|frame| format!("  {}", relative_to(&here, frame))));
    }
    lines
}

/// The frame, with the shorter name of its file if that is below `directory`.
fn relative_to(directory: &Path, frame: &Frame) -> Frame {
    let below = frame.file.as_ref().and_then(|file| Path::new(file).strip_prefix(directory).ok());
    match below {
        Some(file) => Frame { file: Some(file.to_string_lossy().into_owned()), ..frame.clone() },
        None => frame.clone(),
    }
}
