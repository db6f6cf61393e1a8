//! The types of a function, and the notation in which the table of builtins gives them.
//!
//! | Written | Type |
//! |---|---|
//! | `0`, `b`, `n`, `s`, `*` | Null, boolean, number, string, any |
//! | `a`, `o`, `e` | An array, object or set of anything |
//! | `a(T)`, `e(T)`, `[T,U]` | An array or set of T, and an array of exactly those items |
//! | `o(name=T,K:V)` | An object with that field, and with other keys K whose values are V |
//! | Several in a row | Any one of them |

use super::shape::{Object, Type};
use crate::builtins::Builtin;

#[derive(Clone)]
pub struct Signature {
    pub parameters: Vec<Type>,
    pub result: Type,
}

impl Signature {
    pub fn of(builtin: &Builtin) -> Self {
        let parameters = builtin.parameters().map(|mut text| read(&mut text)).collect();
        Self { parameters, result: read(&mut builtin.result()) }
    }

    /// That of a function which has both definitions.
    pub fn or(self, other: Self) -> Self {
        let pairs = self.parameters.into_iter().zip(other.parameters);
        Self {
            parameters: pairs.map(|(own, other)| own.or(other).bounded()).collect(),
            result: self.result.or(other.result).bounded(),
        }
    }
}

fn eat(text: &mut &'static str, symbol: char) -> bool {
    text.strip_prefix(symbol).map(|rest| *text = rest).is_some()
}

/// Reads one type, up to the punctuation that ends it.
fn read(text: &mut &'static str) -> Type {
    let mut all = Type::None;
    while let Some(letter) = text.chars().next().filter(|it| !",:)]".contains(*it)) {
        *text = &text[1..];
        let has_members = eat(text, '(');
        let one = match letter {
            '0' => Type::Null,
            'b' => Type::Boolean,
            'n' => Type::Number,
            's' => Type::String,
            'a' if has_members => Type::array(read(text)),
            'e' if has_members => Type::set(read(text)),
            'o' if has_members => read_object(text).into(),
            'a' => Type::array(Type::Any),
            'e' => Type::set(Type::Any),
            'o' => Type::object(Type::Any, Type::Any),
            '[' => {
                let mut items = vec![read(text)];
                while eat(text, ',') {
                    items.push(read(text));
                }
                eat(text, ']');
                Type::tuple(items)
            }
            _ => Type::Any,
        };
        if has_members {
            eat(text, ')');
        }
        all = all.or(one);
    }
    all
}

fn read_object(text: &mut &'static str) -> Object {
    let mut object = Object::default();
    loop {
        match text.split_once('=').filter(|(name, _)| name.chars().all(char::is_alphabetic)) {
            Some((name, rest)) => {
                *text = rest;
                object.fields.insert(name.into(), read(text));
            }
            None => {
                let keys = read(text);
                eat(text, ':');
                object.rest = Some((keys, read(text)));
            }
        }
        if !eat(text, ',') {
            return object;
        }
    }
}
