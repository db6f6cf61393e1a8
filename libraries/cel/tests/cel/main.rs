//! The crate's tests, through its public interface. They are one program, to be linked once.

mod checking;
mod compiling;
mod conformance;
mod evaluating;
mod properties;
mod reads;

use tollgate_cel::{Arena, Compiled, Compiler, JsonInputs, POLICY_BUDGET, Program, Scope, Session};

const SCOPE: Scope = Scope {
    inputs: &["object"],
    nulls: &[],
    variables: true,
    mutations: true,
    lookups: false,
    extensions: &[],
};

fn compile(source: &str) -> Result<Compiled, String> {
    let mut compiler = Compiler::default();
    compiler.expression(source, SCOPE).map_err(|error| error.to_string())?;
    Ok(compiler.finish())
}

/// The JSON of the program's first expression, or its error.
fn run(program: &Compiled, object: &str) -> Result<String, String> {
    let inputs = [("object", object.as_bytes())];
    let arena = Arena::new();
    let host = JsonInputs(&inputs);
    let mut session =
        Session::new(Program::new(&program.bytes).unwrap(), &host, &arena, POLICY_BUDGET);
    session.evaluate(0).and_then(|value| value.to_json()).map_err(|error| error.to_string())
}

fn evaluate(source: &str) -> Result<String, String> {
    run(&compile(source)?, "{}")
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
