//! This module tells whether a patch changed an object, mostly without parsing either.

use json_patch::PatchOperation;
use json_patch::jsonptr::Pointer;
use serde_json::Value;

use crate::json::token::expected;
use crate::json::{self, Cursor};

/// `after` is what `operations` made of `before`.
pub fn changes(before: &[u8], after: &[u8], operations: &[PatchOperation]) -> bool {
    // One place that differs settles it, and the last one written nearly always does.
    let shows_there =
        |last: &PatchOperation| match [before, after].map(|it| text_at(it, last.path())) {
            [Some(before), Some(after)] => differ(before, after),
            [before, after] => before.is_some() != after.is_some(),
        };
    operations.last().is_some_and(shows_there) || differ(before, after)
}

fn differ(first: &[u8], second: &[u8]) -> bool {
    let tree = |json| json::tree::<Value>(json).ok();
    first != second && tree(first).is_none_or(|first| Some(first) != tree(second))
}

/// The text at `pointer` in valid JSON, where `-` is an array's last item.
/// The scan ends where that text does.
pub fn text_at<'a>(mut json: &'a [u8], pointer: &Pointer) -> Option<&'a [u8]> {
    for token in pointer.tokens() {
        let name = token.decoded();
        let mut cursor = Cursor::over_valid(json);
        let mut found = None;
        let mut visit = |cursor: &mut Cursor, is_wanted: bool, goes_on: bool| {
            found = is_wanted.then(|| cursor.offset()).or(found);
            if goes_on { cursor.value().map(drop) } else { Err(expected("no more", 0)) }
        };
        if cursor.peek() == Some(b'{') {
            cursor.members(|key, cursor| visit(cursor, key.is(&name), !key.is(&name))).ok();
        } else {
            let wanted = name.parse::<usize>().ok();
            let mut positions = 0..;
            let each = |cursor: &mut Cursor| {
                let is_wanted = positions.next() == wanted;
                visit(cursor, is_wanted || name == "-", !is_wanted)
            };
            cursor.items(each).ok();
        }
        json = &json[found?..];
    }
    Cursor::over_valid(json).value().ok()
}
