//! Kyverno's arithmetic, on numbers, quantities and durations.

use tollgate_cel::Value;

use self::Operand::{Duration, Number, Quantity};
use super::{Call, Run};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::json::{Json, number};
use crate::interpreter::units::{self, ONE, print_duration, print_quantity};

#[derive(Clone, Copy)]
enum Operand<'a> {
    Number(f64),
    /// Its billionths, and how it was written.
    Quantity(i128, &'a str),
    Duration(i128),
}

pub fn named(name: &str) -> Option<(usize, Run)> {
    Some(match name {
        "add" => (2, |call| apply(call, '+', call.arguments)),
        "subtract" => (2, |call| apply(call, '-', call.arguments)),
        "multiply" => (2, |call| apply(call, '*', call.arguments)),
        "divide" => (2, |call| apply(call, '/', call.arguments)),
        "modulo" => (2, |call| apply(call, '%', call.arguments)),
        "sum" => (1, |call| apply(call, '+', call.items(0)?)),
        "round" => (2, |call| {
            let places =
                Some(call.number(1)?).filter(|it| it.fract() == 0.0 && (0.0..300.0).contains(it));
            let shift = 10_f64
                .powi(places.ok_or_else(|| invalid("the places must be a whole number from 0"))?
                    as i32);
            Ok(number((call.number(0)? * shift).round() / shift))
        }),
        _ => return None,
    })
}

fn apply<'a>(call: Call<'a, '_>, sign: char, operands: &[Value<'a>]) -> Result<Value<'a>> {
    let (first, rest) =
        operands.split_first().ok_or_else(|| invalid("it needs at least one value"))?;
    rest.iter().try_fold(*first, |left, right| {
        let result =
            operand(left).zip(operand(*right)).and_then(|(left, right)| compute(sign, left, right));
        match result
            .ok_or_else(|| invalid("its operands do not go together, or the result is undefined"))?
        {
            Number(result) => Ok(number(result)),
            Quantity(billionths, like) => call.string(print_quantity(billionths, like)),
            Duration(nanoseconds) => call.string(print_duration(nanoseconds)),
        }
    })
}

/// `1m` is a quantity before it is a duration.
fn operand(value: Value) -> Option<Operand> {
    let Some(text) = value.as_text() else { return value.as_number().map(Number) };
    let quantity = units::quantity(text).map(|billionths| Quantity(billionths, text));
    quantity.or_else(|| Some(Duration(units::duration(text)?.into())))
}

fn compute<'a>(sign: char, left: Operand<'a>, right: Operand<'a>) -> Option<Operand<'a>> {
    let exact = |a: i128, b: i128| match sign {
        '+' => a.checked_add(b),
        '-' => a.checked_sub(b),
        _ => a.checked_rem(b),
    };
    let finite = |result: f64| result.is_finite().then_some(result);
    let scaled = |seconds: f64| Some(Duration(((finite(seconds)? * 1e9) as i64).into()));
    Some(match (sign, left, right) {
        ('+', Number(a), Number(b)) => Number(finite(a + b)?),
        ('-', Number(a), Number(b)) => Number(finite(a - b)?),
        ('*', Number(a), Number(b)) => Number(finite(a * b)?),
        ('/', Number(a), Number(b)) => Number(finite(a / b)?),
        ('%', Number(a), Number(b)) if a.fract() == 0.0 && b.fract() == 0.0 => {
            Number(finite(a % b)?)
        }
        ('*', Number(_), _) => compute(sign, right, left)?,
        ('*', Quantity(a, like), Number(b)) => {
            Quantity(a.checked_mul(units::quantity(&b.to_string())?)? / ONE, like)
        }
        ('*', Duration(a), Number(b)) => scaled(a as f64 / 1e9 * b)?,
        ('/', Duration(a), Number(b)) => scaled(a as f64 / 1e9 / b)?,
        ('/', Quantity(a, like), Number(b)) => {
            // The quotient keeps only as many decimal places as one of its operands has.
            let unit = 10_i128.pow(9 - places(like).max(places(&b.to_string())));
            Quantity(
                a.checked_mul(ONE)?.checked_div(units::quantity(&b.to_string())?)? / unit * unit,
                like,
            )
        }
        ('/', Quantity(a, _), Quantity(b, _)) | ('/', Duration(a), Duration(b)) => {
            Number(finite((a as f64 / 1e9) / (b as f64 / 1e9))?)
        }
        ('+' | '-', Quantity(a, like), Quantity(b, other)) => {
            Quantity(exact(a, b)?, if a == 0 { other } else { like })
        }
        ('%', Quantity(a, like), Quantity(b, _)) if a % ONE == 0 && b % ONE == 0 => {
            Quantity(exact(a, b)?, like)
        }
        ('+' | '-' | '%', Duration(a), Duration(b)) => Duration(exact(a, b)?),
        _ => return None,
    })
}

/// How many decimal places Kubernetes keeps for a quantity that is written so.
fn places(text: &str) -> u32 {
    let digits = text
        .split_once('.')
        .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count() as i32);
    let shift = match text.chars().last().and_then(|last| "num_kMGTPE".find(last)) {
        Some(step) => 9 - 3 * step as i32,
        None if text.ends_with('i') && digits > 0 => 9,
        None => 0,
    };
    (digits + shift).clamp(0, 9) as u32
}
