//! `--update` rewrites each case's expected object to match the result.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use tollgate_api::document;
use tollgate_engine::harness::Failure;

use super::Ran;

/// Rewrites the expected object of each case that fails for that reason alone.
pub fn expected_objects(results: &mut [Ran]) -> Result<()> {
    // Go backwards, so that an edit does not move the line of a test that is still to be edited.
    for ran in results.iter_mut().rev() {
        let [Failure::Object { actual: actual @ Value::Object(_), .. }] = &ran.failures[..] else {
            continue;
        };
        let Some(place) = ran.place else { continue };
        let written = match &ran.expected_file {
            Some(path) => write_file(path, actual),
            None => write_inline(&ran.file, place, actual),
        };
        written.with_context(|| {
            format!("{}: cannot update the object of {:?}", ran.file.display(), ran.case)
        })?;
        ran.failures.clear();
        ran.updated = true;
    }
    Ok(())
}

fn write_file(path: &Path, object: &Value) -> Result<()> {
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    let text = if is_json { format!("{object:#}\n") } else { document::to_yaml(object)? };
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, text)?)
}

fn write_inline(path: &Path, (line, case): (usize, usize), object: &Value) -> Result<()> {
    let pointer = format!("/spec/cases/{case}/expect/object");
    Ok(fs::write(path, document::replace(&fs::read_to_string(path)?, line, &pointer, object)?)?)
}
