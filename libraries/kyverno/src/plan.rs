//! The prepared form of a policy is a row of byte strings, each after its length.
//!
//! The first holds the settings without their rules. Each later one is a rule, and is itself such a
//! row: its kinds, its JSON, and then any compiled CEL.

pub fn join<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut row = Vec::new();
    for part in parts {
        row.extend((part.as_ref().len() as u32).to_le_bytes());
        row.extend(part.as_ref());
    }
    row
}

#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a [u8]);

impl<'a> Iterator for Row<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (part, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(part)
    }
}
