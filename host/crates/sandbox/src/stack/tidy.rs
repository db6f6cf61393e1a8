//! This module leaves out of a stack the frames that would only hide the author's own.

use super::{Frame, MAX_FRAMES};

/// Keeps a library's frame only if the author's code calls it, and a run of equal frames once.
pub fn tidy(frames: Vec<Frame>) -> Vec<Frame> {
    // Where no frame is the author's, the library's are the only clue.
    let has_own = !frames.iter().all(is_of_a_library);
    let is_kept = |index: usize| {
        let is_own = |frame: &Frame| !is_of_a_library(frame);
        !has_own || is_own(&frames[index]) || frames.get(index + 1).is_some_and(is_own)
    };
    let mut kept: Vec<_> =
        (0..frames.len()).filter(|it| is_kept(*it)).map(|it| &frames[it]).collect();
    kept.dedup();
    // The call that exhausts the stack has not reached its first line.
    if matches!(kept[..], [last, caller, ..] if last.file.is_none() && last.function == caller.function)
    {
        kept.remove(0);
    }
    kept.into_iter().take(MAX_FRAMES).map(with_a_short_path).collect()
}

/// Whether it is of a language's runtime or standard library, or of the SDK.
fn is_of_a_library(frame: &Frame) -> bool {
    const PREFIXES: [&str; 11] = [
        "core::",
        "std::",
        "alloc::",
        "__rust",
        "tollgate_sdk::",
        "tollgate:policy/",
        "tollgate.dev/sdk/",
        "runtime.",
        "wasm_",
        "opa_",
        "__opa",
    ];
    let function = frame.function.trim_start_matches('<');
    let file = frame.file.as_deref().unwrap_or_default();
    PREFIXES.iter().any(|prefix| function.starts_with(prefix))
        || ["/rustc/", "/rust/deps/"].iter().any(|prefix| file.starts_with(prefix))
        || ["/guest-sdk/src/", "/wit-bindgen"].iter().any(|part| file.contains(part))
}

/// Rust's own sources are under `/rustc/COMMIT/`, which is on nobody's disk.
fn with_a_short_path(frame: &Frame) -> Frame {
    let short = frame.file.as_deref().and_then(|it| it.strip_prefix("/rustc/")?.split_once('/'));
    match short {
        Some((_, path)) => Frame { file: Some(path.to_owned()), ..frame.clone() },
        None => frame.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tidied(functions: &[&str]) -> Vec<String> {
        let frames = functions.iter().map(|function| Frame::new(function, "", 0)).collect();
        tidy(frames).into_iter().map(|frame| frame.function).collect()
    }

    #[test]
    fn a_library_shows_only_where_the_author_calls_it() {
        let panic = ["__rust_abort", "core::panic", "core::unwrap", "mine", "tollgate_sdk::run"];
        assert_eq!(tidied(&panic), ["core::unwrap", "mine"]);
        assert_eq!(tidied(&["runtime.gc", "runtime.main"]), ["runtime.gc", "runtime.main"]);
        assert_eq!(tidied(&["again", "again", "again", "first"]), ["again", "first"]);
        let overflow = [Frame::new("again", "", 0), Frame::new("again", "f.go", 3)];
        assert_eq!(tidy(overflow.to_vec()), overflow[1..]);
        assert_eq!(tidied(&["ping", "pong"].repeat(100)).len(), MAX_FRAMES);
    }
}
