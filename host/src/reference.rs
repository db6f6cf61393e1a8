//! The hidden `tollgate reference` writes docs/reference/reference.md from the doc comments of the
//! flags and of the Policy's fields.

use std::io::{self, Write};

use clap::{Arg, Command};
use serde_json::Value;
use tollgate_api::config::{OverlaySpec, PolicySpec};
use tollgate_cluster::crd;

pub fn write(mut program: Command, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# Reference\n\n`make generated` writes this page from the code.\n")?;
    writeln!(out, "## Policy fields\n\n| Field of `spec` | Type | Meaning |\n|---|---|---|")?;
    fields("", &crd::schema::<PolicySpec>(), out)?;
    writeln!(
        out,
        "\n## PolicyOverlay fields\n\n| Field of `spec` | Type | Meaning |\n|---|---|---|"
    )?;
    fields("", &crd::schema::<OverlaySpec>(), out)?;
    program.build();
    let is_listed = |command: &&mut Command| !command.is_hide_set() && command.get_name() != "help";
    for command in program.get_subcommands_mut().filter(is_listed) {
        let name = command.get_name().to_owned();
        let usage = command.render_usage().to_string();
        let about = command.get_about().unwrap_or_default();
        let usage = usage.trim_start_matches("Usage: ");
        writeln!(out, "\n## tollgate {name}\n\n{about}.\n\n    {usage}")?;
        let mut arguments =
            command.get_arguments().filter(|each| each.get_id() != "help").peekable();
        if arguments.peek().is_some() {
            writeln!(out, "\n| Argument | Meaning | Default | Variable |\n|---|---|---|---|")?;
        }
        arguments.try_for_each(|argument| row(argument, out))?;
    }
    Ok(())
}

fn fields(prefix: &str, schema: &Value, out: &mut dyn Write) -> io::Result<()> {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        let kind = field["type"].as_str().unwrap_or("any");
        writeln!(out, "| `{prefix}{name}` | {kind} | {meaning} |")?;
        fields(&format!("{prefix}{name}."), field, out)?;
        fields(&format!("{prefix}{name}[]."), &field["items"], out)?;
    }
    Ok(())
}

fn row(argument: &Arg, out: &mut dyn Write) -> io::Result<()> {
    let code = |text: &std::ffi::OsStr| format!("`{}`", text.display());
    let mut meaning = argument.get_help().unwrap_or_default().to_string().replace('<', "\\<");
    let mut default = String::new();
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|each| code(each.get_name().as_ref())).collect();
        if !choices.is_empty() {
            meaning += &format!(". One of {}", choices.join(", "));
        }
        default.extend(argument.get_default_values().iter().map(|value| code(value)));
    }
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let variable = argument.get_env().map(code).unwrap_or_default();
    writeln!(out, "| {short}`{argument}` | {meaning} | {default} | {variable} |")
}
