//! An `Input` is the JSON that a module parses for each request, which takes most of its time.
//!
//! Half of a typical object is its `managedFields`, and few rules read those. So they can be
//! withheld: the module then gets an address outside its memory in their place. Any use of them
//! traps, and the caller tries again with the whole input.

use std::ops::Range;

use tollgate_api::json::{Cursor, SyntaxError};

pub struct Input {
    pub json: Vec<u8>,
    /// The path of each value that is withheld, as a JSON array.
    pub withheld: Vec<String>,
}

/// The keys on the way to the `managedFields`, with the choices for each.
const PATH: [&[&str]; 4] =
    [&["request", "review"], &["object", "oldObject"], &["metadata"], &["managedFields"]];

type Found = Vec<(Vec<&'static str>, Range<usize>)>;

impl Input {
    pub fn whole(json: Vec<u8>) -> Self {
        Self { json, withheld: Vec::new() }
    }

    pub fn without_managed_fields(json: &[u8]) -> Self {
        let found = find(&mut Cursor::new(json), &PATH).unwrap_or_default();
        let mut input = Self::whole(Vec::with_capacity(json.len()));
        let mut copied = 0;
        for (path, range) in found {
            input.json.extend_from_slice(&json[copied..range.start]);
            input.json.push(b'0');
            input.withheld.push(format!(r#"["{}"]"#, path.join(r#"",""#)));
            copied = range.end;
        }
        input.json.extend_from_slice(&json[copied..]);
        input
    }
}

/// Consumes a value, and gives the place of each value that `path` leads to in it.
fn find(cursor: &mut Cursor, path: &[&[&'static str]]) -> Result<Found, SyntaxError> {
    let start = cursor.offset();
    let mut found = Found::new();
    match path.split_first() {
        None => found.push((Vec::new(), start..cursor.value().map(|_| cursor.offset())?)),
        Some((keys, rest)) if cursor.peek() == Some(b'{') => cursor.members(|key, cursor| {
            let Some(&key) = keys.iter().find(|it| key.is(it)) else {
                return cursor.value().map(drop);
            };
            // Of two members with one key, the module keeps the last.
            found.retain(|(path, _)| path[0] != key);
            found.extend(
                find(cursor, rest)?
                    .into_iter()
                    .map(|(path, range)| ([&[key], &path[..]].concat(), range)),
            );
            Ok(())
        })?,
        Some(_) => drop(cursor.value()?),
    }
    Ok(found)
}
