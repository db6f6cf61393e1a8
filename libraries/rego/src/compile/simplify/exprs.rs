//! Computes the expressions whose operands are known.

use super::{Fact, Folded, Simplifier, Slots, blocks};
use crate::builtins::{self, BUILTINS};
use crate::compile::behaviour::{Behaviour, is_cheap};
use crate::compile::plan::Expr;
use crate::compile::resolved::Callee;
use crate::error::Position;
use crate::syntax::Collection;
use crate::value::Value;

/// Nothing is computed from a value of more than about this many bytes. A rule that no request
/// reaches must not be able to make loading slow.
const MAX_BYTES: usize = 2048;

impl Folded {
    /// A known scalar, or an empty collection, takes the expression's place.
    pub fn new(expr: Expr, fact: Fact) -> Self {
        let expr = match &fact {
            Fact::Known(value) if !value.is_collection() => Expr::Scalar(value.clone()),
            Fact::Known(value) if value.member(0).is_none() => {
                Expr::Collection(kind(value), vec![])
            }
            _ => expr,
        };
        Self { expr, fact }
    }

    pub fn known(&self) -> Option<&Value<'static>> {
        if let Fact::Known(value) = &self.fact { Some(value) } else { None }
    }

    /// The value, if it is known and small enough to compute with.
    pub fn small(&self) -> Option<&Value<'static>> {
        self.known().filter(|value| room_after(value, MAX_BYTES).is_some())
    }
}

fn kind(collection: &Value) -> Collection {
    match collection {
        Value::Array(_) => Collection::Array,
        Value::Object(_) => Collection::Object,
        _ => Collection::Set,
    }
}

/// None if the value does not fit. A number with an exponent never does, as it may be vast.
fn room_after(value: &Value, room: usize) -> Option<usize> {
    let room = room.checked_sub(size_of::<i64>())?;
    match value {
        Value::Decimal(text) if text.contains(['e', 'E']) => None,
        Value::Decimal(text) | Value::String(text) => room.checked_sub(text.len()),
        Value::Object(object) => {
            let mut entries = object.entries().iter();
            entries.try_fold(room, |room, (key, value)| room_after(value, room_after(key, room)?))
        }
        _ => {
            value.items().unwrap_or_default().iter().try_fold(room, |room, it| room_after(it, room))
        }
    }
}

pub fn exprs(operands: Vec<Folded>) -> Vec<Expr> {
    operands.into_iter().map(|operand| operand.expr).collect()
}

fn small_values(operands: &[Folded]) -> Option<Vec<Value<'static>>> {
    operands.iter().map(|operand| operand.small().cloned()).collect()
}

impl Simplifier<'_, '_> {
    pub(super) fn fold(&mut self, expr: &Expr, slots: &mut Slots) -> Folded {
        let unknown = |expr| Folded { expr, fact: Fact::Unknown };
        match expr {
            Expr::Scalar(value) => Folded::new(expr.clone(), Fact::Known(value.clone())),
            Expr::Slot(slot) => slots[*slot].clone().unwrap_or_else(|| unknown(expr.clone())),
            Expr::Input | Expr::BaseData => unknown(expr.clone()),
            Expr::Rule(id) => Folded::new(expr.clone(), self.outcomes[*id].clone()),
            Expr::Document(keys) => {
                let keys = keys.iter().map(|key| Some(self.fold(key.as_ref()?, slots).expr));
                unknown(Expr::Document(keys.collect()))
            }
            Expr::Path(head, keys) => {
                let mut folded = self.fold(head, slots);
                for key in keys {
                    let key = self.fold(key, slots);
                    folded = self.index(folded, key);
                }
                folded
            }
            Expr::Collection(collection, items) => {
                let items = self.fold_all(items, slots);
                self.collection(*collection, items)
            }
            Expr::Comprehension(collection, block, at) => {
                let block = self.block(block, slots);
                if blocks::never_holds(&block) {
                    return self.collection(*collection, Vec::new());
                }
                unknown(Expr::Comprehension(*collection, block, *at))
            }
            Expr::Call(Callee::Builtin(index), arguments, at) => {
                self.builtin(*index, arguments, *at, slots)
            }
            Expr::Call(Callee::Function(id), arguments, at) => {
                let arguments = self.fold_all(arguments, slots);
                let id = self.copy_for_arguments(*id, &arguments);
                let is_defined =
                    |it: &Folded| it.known().is_some() || matches!(it.expr, Expr::Slot(_));
                let fact = match &self.outcomes[id] {
                    _ if self.one_is_undefined(&arguments) => Fact::Undefined,
                    Fact::Undefined if !self.have_effects(&arguments) => Fact::Undefined,
                    Fact::Known(value) if arguments.iter().all(is_defined) => {
                        Fact::Known(value.clone())
                    }
                    _ => Fact::Unknown,
                };
                Folded::new(Expr::Call(Callee::Function(id), exprs(arguments), *at), fact)
            }
        }
    }

    pub(super) fn fold_all(&mut self, exprs: &[Expr], slots: &mut Slots) -> Vec<Folded> {
        exprs.iter().map(|expr| self.fold(expr, slots)).collect()
    }

    fn have_effects(&self, operands: &[Folded]) -> bool {
        let unknown = operands.iter().filter(|it| matches!(it.fact, Fact::Unknown));
        unknown.map(|it| Behaviour::of_expr(&it.expr, &self.behaviours)).any(|it| it.has_effects)
    }

    /// Whether an operand is undefined, and those before it need not be evaluated either.
    pub(super) fn one_is_undefined(&self, operands: &[Folded]) -> bool {
        let undefined = operands.iter().position(|it| matches!(it.fact, Fact::Undefined));
        undefined.is_some_and(|index| !self.have_effects(&operands[..index]))
    }

    /// The member of the input under a key, if that is known.
    fn input_member(&self, object: &Folded, key: &Folded) -> Option<Value<'static>> {
        self.input.filter(|_| matches!(object.expr, Expr::Input))?.get(key.small()?)
    }

    /// `collection[key]`
    pub(super) fn index(&self, collection: Folded, key: Folded) -> Folded {
        let operands = [collection, key];
        let is_undefined = self.one_is_undefined(&operands);
        let [collection, key] = operands;
        let fact = match (collection.known(), key.small()) {
            _ if is_undefined => Fact::Undefined,
            (Some(collection), Some(key)) => {
                collection.get(key).map_or(Fact::Undefined, Fact::Known)
            }
            _ => self.input_member(&collection, &key).map_or(Fact::Unknown, Fact::Known),
        };
        let (head, mut keys) = match collection.expr {
            Expr::Path(head, keys) => (head, keys),
            head => (head.into(), Vec::new()),
        };
        keys.push(key.expr);
        Folded::new(Expr::Path(head, keys), fact)
    }

    fn collection(&self, collection: Collection, items: Vec<Folded>) -> Folded {
        let built = small_values(&items).map(|values| match collection {
            Collection::Array => Value::array(values),
            Collection::Set => Value::set(values),
            Collection::Object => {
                Value::object(values.chunks(2).map(|entry| (entry[0].clone(), entry[1].clone())))
            }
        });
        let fact = match built {
            Some(value) => Fact::Known(value),
            None if self.one_is_undefined(&items) => Fact::Undefined,
            None => Fact::Unknown,
        };
        Folded::new(Expr::Collection(collection, exprs(items)), fact)
    }

    fn builtin(
        &mut self,
        index: usize,
        arguments: &[Expr],
        at: Position,
        slots: &mut Slots,
    ) -> Folded {
        let name = BUILTINS[index].name;
        let mut arguments = match (name, arguments) {
            ("sprintf", [format, Expr::Collection(Collection::Array, operands)]) => {
                let format = self.fold(format, slots);
                let operands = self.fold_all(operands, slots).into_iter().map(as_printed);
                vec![format, self.collection(Collection::Array, operands.collect())]
            }
            _ => self.fold_all(arguments, slots),
        };
        if let ("object.get", [object, key, default]) = (name, &arguments[..])
            && default.known().is_some()
            && let Some(is_there) = self.has_field(object, key)
        {
            if !is_there {
                return arguments.remove(2);
            }
            return self.index(object.clone(), key.clone());
        }
        let values = small_values(&arguments).filter(|_| is_cheap(index));
        let fact = match values.and_then(|values| builtins::call(name, &values)) {
            Some(Ok(None)) => Fact::Undefined,
            Some(Ok(Some(value))) if room_after(&value, MAX_BYTES).is_some() => Fact::Known(value),
            _ if self.one_is_undefined(&arguments) => Fact::Undefined,
            _ => Fact::Unknown,
        };
        Folded::new(Expr::Call(Callee::Builtin(index), exprs(arguments), at), fact)
    }

    /// None unless it is known that the first is an object, and whether it has the string as a key.
    fn has_field(&self, object: &Folded, key: &Folded) -> Option<bool> {
        let name = key.small()?.as_str()?;
        match object.known() {
            Some(object) => Some(object.as_object()?.field(name).is_some()),
            None => self.input_member(object, key).map(|_| true),
        }
    }
}

/// `sprintf` takes a collection for the text that it prints as, and many messages list parameters.
fn as_printed(operand: Folded) -> Folded {
    match operand.small().filter(|value| value.is_collection()).map(Value::to_printed) {
        Some(text) => Folded::new(operand.expr, Fact::Known(text.into())),
        None => operand,
    }
}
