//! `componentize MODULE COMPONENT`

use std::{env, fs};

use anyhow::{Context, Result, bail};
use wit_component::ComponentEncoder;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [input, output] = arguments.as_slice() else {
        bail!("usage: componentize MODULE COMPONENT");
    };
    let module = fs::read(input).with_context(|| format!("cannot read {input}"))?;
    let component = ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    // An untouched file spares the host, which embeds it, a rebuild.
    if fs::read(output).is_ok_and(|existing| existing == component) {
        return Ok(());
    }
    fs::write(output, component).with_context(|| format!("cannot write {output}"))
}
