//! Go's `fmt.Sprintf`, down to the text that it writes for a wrong verb or a missing operand.

use std::borrow::Cow;
use std::fmt::Write;

/// Go refuses a larger width or precision.
const MAX_WIDTH: usize = 1_000_000;
/// A double has only zeros past this many decimals, and Rust cannot print a million of them.
const MAX_DECIMALS: usize = 1100;
/// The bits that a double stores after its point.
const FRACTION_BITS: u32 = 52;

/// A value to print.
#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// An `int`, or a `*big.Int` if it does not fit 64 bits.
    Int(i128),
    /// A `*big.Int`, as decimal digits with an optional minus.
    BigInt(&'a str),
    /// A `float64`.
    Float(f64),
    /// A `string`.
    Text(Cow<'a, str>),
    /// A value of any other type.
    Other {
        /// The name of its type in Go.
        type_name: &'static str,
        /// What `%v` prints.
        text: String,
        /// The verbs that can print it, besides `%v`.
        verbs: &'static str,
    },
}

/// What stands between a `%` and its verb.
#[derive(Default)]
struct Spec<'a> {
    flags: &'a str,
    /// With `%v`, the flags `#` and `+` choose a style, and lose their usual meanings.
    is_plain_verb: bool,
    /// A negative width that an operand gave means the same as the flag `-`.
    is_left_aligned: bool,
    width: usize,
    precision: Option<usize>,
}

struct Printer<'a> {
    /// The part of the format that is still to be read.
    rest: &'a str,
    operands: &'a [Operand<'a>],
    next_operand: usize,
    /// Whether the format has chosen any operand by index. Unused operands are then no error.
    is_reordered: bool,
    /// Whether the current directive has an index that names no operand.
    has_bad_index: bool,
    out: String,
}

/// Go's `fmt.Sprintf`.
pub fn sprintf(format: &str, operands: &[Operand]) -> String {
    let length = |operand: &Operand| if let Operand::Text(text) = operand { text.len() } else { 8 };
    let mut printer = Printer {
        rest: format,
        operands,
        next_operand: 0,
        is_reordered: false,
        has_bad_index: false,
        out: String::with_capacity(format.len() + operands.iter().map(length).sum::<usize>()),
    };
    while let Some(percent) = printer.rest.bytes().position(|byte| byte == b'%') {
        printer.out += &printer.rest[..percent];
        printer.rest = &printer.rest[percent + 1..];
        printer.directive();
    }
    printer.finish()
}

impl<'a> Printer<'a> {
    fn directive(&mut self) {
        // Most directives copy a string as it is.
        if let Some(rest) = self.rest.strip_prefix(['v', 's'])
            && let Some(Operand::Text(text)) = self.operands.get(self.next_operand)
        {
            self.out += text;
            self.rest = rest;
            self.next_operand += 1;
            return;
        }
        self.has_bad_index = false;
        let mut spec = self.spec();
        let mut letters = self.rest.chars();
        let verb = letters.next();
        self.rest = letters.as_str();
        spec.is_plain_verb = verb == Some('v');
        match (verb, self.operands.get(self.next_operand)) {
            (None, _) => self.out += "%!(NOVERB)",
            (Some('%'), _) => self.out.push('%'),
            (Some(verb), _) if self.has_bad_index => _ = write!(self.out, "%!{verb}(BADINDEX)"),
            (Some(verb), None) => _ = write!(self.out, "%!{verb}(MISSING)"),
            (Some(verb), Some(operand)) => {
                self.next_operand += 1;
                if operand.print(verb, &spec, &mut self.out).is_none() {
                    _ = write!(self.out, "%!{verb}({})", operand.with_type(&spec));
                }
            }
        }
    }

    fn spec(&mut self) -> Spec<'a> {
        let flags = self.take_while(|byte| b"+-# 0".contains(byte));
        let mut spec = Spec { flags, is_left_aligned: flags.contains('-'), ..Spec::default() };
        let mut is_after_index = self.index();
        if self.eat('*') {
            is_after_index = false;
            match self.size_operand() {
                Some(width) => {
                    spec.is_left_aligned |= width < 0;
                    spec.width = width.unsigned_abs() as usize;
                }
                None => self.out += "%!(BADWIDTH)",
            }
        } else if let Some(width) = self.number() {
            self.has_bad_index |= is_after_index;
            spec.width = width;
        }
        if self.rest.len() > 1 && self.eat('.') {
            self.has_bad_index |= is_after_index;
            is_after_index = self.index();
            if self.eat('*') {
                is_after_index = false;
                spec.precision = self.size_operand().and_then(|it| it.try_into().ok());
                if spec.precision.is_none() {
                    self.out += "%!(BADPREC)";
                }
            } else {
                spec.precision = self.number().or(Some(0));
            }
        }
        if !is_after_index {
            self.index();
        }
        spec
    }

    /// Reads an index such as `[2]`, and says whether there was a well-formed one.
    fn index(&mut self) -> bool {
        if !self.eat('[') {
            return false;
        }
        self.is_reordered = true;
        let mut index = None;
        if let Some((digits, rest)) = self.rest.split_once(']').filter(|_| self.rest.len() > 1) {
            index = digits.parse::<usize>().ok().filter(|_| !digits.starts_with('+'));
            self.rest = rest;
        }
        match index.filter(|index| (1..=self.operands.len()).contains(index)) {
            Some(index) => self.next_operand = index - 1,
            None => self.has_bad_index = true,
        }
        index.is_some()
    }

    /// A number in the format. As in Go, one that is far too large ends the format.
    fn number(&mut self) -> Option<usize> {
        let digits = self.take_while(u8::is_ascii_digit);
        let number = digits.parse().ok().filter(|number| number / 10 <= MAX_WIDTH);
        if number.is_none() && !digits.is_empty() {
            self.rest = "";
        }
        number
    }

    /// The operand that a `*` stands for.
    fn size_operand(&mut self) -> Option<i128> {
        let operand = self.operands.get(self.next_operand)?;
        self.next_operand += 1;
        match operand {
            Operand::Int(size) if size.unsigned_abs() <= MAX_WIDTH as u128 => Some(*size),
            _ => None,
        }
    }

    fn eat(&mut self, letter: char) -> bool {
        self.rest.strip_prefix(letter).map(|rest| self.rest = rest).is_some()
    }

    /// `is_wanted` must hold only for ASCII.
    fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().take_while(is_wanted).count());
        self.rest = rest;
        taken
    }

    fn finish(mut self) -> String {
        self.out += self.rest;
        let unused = &self.operands[self.next_operand..];
        if !self.is_reordered && !unused.is_empty() {
            let unused: Vec<_> = unused.iter().map(|it| it.with_type(&Spec::default())).collect();
            _ = write!(self.out, "%!(EXTRA {})", unused.join(", "));
        }
        self.out
    }
}

impl Spec<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        if is_negative {
            "-"
        } else if self.has('+') && !self.is_plain_verb {
            "+"
        } else if self.has(' ') {
            " "
        } else {
            ""
        }
    }

    /// Zeros go between the sign and the body, and spaces around both.
    fn pad(&self, sign: &str, body: &str, out: &mut String) {
        self.pad_with(if self.has('0') { "0" } else { " " }, sign, body, out);
    }

    fn pad_with(&self, filler: &str, sign: &str, body: &str, out: &mut String) {
        if self.width == 0 {
            return out.extend([sign, body]);
        }
        let missing = self.width.saturating_sub(sign.len() + body.chars().count());
        match filler {
            _ if self.is_left_aligned => out.extend([sign, body, &" ".repeat(missing)]),
            "0" => out.extend([sign, &filler.repeat(missing), body]),
            _ => out.extend([&filler.repeat(missing), sign, body]),
        }
    }
}

impl Operand<'_> {
    fn type_name(&self) -> &'static str {
        match self {
            Self::Int(value) if i64::try_from(*value).is_ok() => "int",
            Self::Int(_) | Self::BigInt(_) => "*big.Int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::Other { type_name, .. } => type_name,
        }
    }

    /// Such as `int=1`, which is how Go shows an operand in an error.
    fn with_type(&self, spec: &Spec) -> String {
        let mut out = String::from(self.type_name());
        if out != "<nil>" {
            out.push('=');
            self.print('v', spec, &mut out);
        }
        out
    }

    /// None, with nothing written, if the verb is not for this type.
    fn print(&self, verb: char, spec: &Spec, out: &mut String) -> Option<()> {
        match self {
            _ if verb == 'T' => return text(self.type_name(), 's', spec, out),
            Self::Int(value) => match i64::try_from(*value) {
                Ok(value) if "cqU".contains(verb) => character(value, verb, spec, out),
                Ok(value) => return integer(&value.to_string(), verb, spec, out),
                Err(_) => big_integer(&value.to_string(), verb, spec, out),
            },
            Self::BigInt(digits) => big_integer(digits, verb, spec, out),
            Self::Float(value) => {
                let mut body = magnitude(value.abs(), verb, spec.precision)?;
                if spec.has('#') && !spec.is_plain_verb && verb != 'b' && value.is_finite() {
                    body = with_point(&body, verb, spec.precision);
                }
                spec.pad(spec.sign(value.is_sign_negative()), &body, out);
            }
            Self::Other { verbs, .. } if verb != 'v' && !verbs.contains(verb) => return None,
            Self::Other { text, .. } if verb == 't' => spec.pad("", text, out),
            Self::Other { text: value, .. } => return text(value, verb, spec, out),
            Self::Text(value) => return text(value, verb, spec, out),
        }
        Some(())
    }
}

fn text(value: &str, verb: char, spec: &Spec, out: &mut String) -> Option<()> {
    let end = spec.precision.and_then(|count| value.char_indices().nth(count));
    let cut = end.map_or(value, |(end, _)| &value[..end]);
    let mut body = String::new();
    let can_be_raw = |it: char| it == '\t' || !(it.is_ascii_control() || "`\u{feff}".contains(it));
    match verb {
        'q' if spec.has('#') && cut.chars().all(can_be_raw) => body.extend(["`", cut, "`"]),
        'q' => quote_with('"', spec.has('+'), cut, &mut body),
        'v' if spec.has('#') && spec.is_plain_verb => quote(cut, &mut body),
        'v' | 's' => {
            spec.pad("", cut, out);
            return Some(());
        }
        'x' | 'X' => {
            for byte in value.bytes().take(spec.precision.unwrap_or(usize::MAX)) {
                if spec.has(' ') && !body.is_empty() {
                    body.push(' ');
                }
                if spec.has('#') && (spec.has(' ') || body.is_empty()) {
                    body += "0x";
                }
                _ = write!(body, "{byte:02x}");
            }
            if verb == 'X' {
                body.make_ascii_uppercase();
            }
        }
        _ => return None,
    }
    spec.pad("", &body, out);
    Some(())
}

fn character(code: i64, verb: char, spec: &Spec, out: &mut String) {
    let letter = u32::try_from(code).ok().and_then(char::from_u32).unwrap_or('\u{fffd}');
    let mut body = String::new();
    match verb {
        'c' => body.push(letter),
        'q' => quote_with('\'', spec.has('+'), letter.encode_utf8(&mut [0; 4]), &mut body),
        _ => {
            let digits = format!("{code:04X}");
            let zeros = "0".repeat(spec.precision.unwrap_or(0).saturating_sub(digits.len()));
            let is_shown =
                spec.has('#') && i64::from(u32::from(letter)) == code && is_printable(letter);
            let shown = if is_shown { format!(" '{letter}'") } else { String::new() };
            return spec.pad_with(" ", "U+", &(zeros + &digits + &shown), out);
        }
    }
    spec.pad("", &body, out);
}

/// A `*big.Int` prints itself, so it has its own verbs and its own error.
fn big_integer(decimal: &str, verb: char, spec: &Spec, out: &mut String) {
    let spec = &Spec { is_plain_verb: false, ..*spec };
    if integer(decimal, if "sv".contains(verb) { 'd' } else { verb }, spec, out).is_none() {
        _ = write!(out, "%!{verb}(big.Int={decimal})");
    }
}

fn integer(decimal: &str, verb: char, spec: &Spec, out: &mut String) -> Option<()> {
    let size = decimal.trim_start_matches('-');
    let (prefix, digits) = match verb {
        'v' | 'd' => ("", size.to_owned()),
        'b' => ("0b", in_radix(size, 2)),
        'o' => ("0", in_radix(size, 8)),
        'O' => ("0o", in_radix(size, 8)),
        'x' => ("0x", in_radix(size, 16)),
        'X' => ("0X", in_radix(size, 16).to_ascii_uppercase()),
        _ => return None,
    };
    let sign = spec.sign(size.len() < decimal.len());
    let least_digits = match spec.precision {
        Some(0) if size == "0" => {
            spec.pad_with(" ", "", "", out);
            return Some(());
        }
        Some(precision) => precision,
        None if spec.has('0') && !spec.is_left_aligned => spec.width.saturating_sub(sign.len()),
        None => 0,
    };
    let digits = "0".repeat(least_digits.saturating_sub(digits.len())) + &digits;
    let has_prefix = verb == 'O' || (spec.has('#') && !(verb == 'o' && digits.starts_with('0')));
    spec.pad_with(" ", sign, &[if has_prefix { prefix } else { "" }, &digits].concat(), out);
    Some(())
}

fn in_radix(decimal: &str, radix: u32) -> String {
    // The least significant digit comes first.
    let mut digits = vec![0];
    for mut carry in decimal.chars().filter_map(|digit| digit.to_digit(10)) {
        for digit in &mut digits {
            carry += *digit * 10;
            *digit = carry % radix;
            carry /= radix;
        }
        while carry > 0 {
            digits.push(carry % radix);
            carry /= radix;
        }
    }
    digits.iter().rev().filter_map(|digit| char::from_digit(*digit, radix)).collect()
}

/// A float that is not negative.
fn magnitude(size: f64, verb: char, precision: Option<usize>) -> Option<String> {
    let wanted = precision.unwrap_or(6);
    let decimals = wanted.min(MAX_DECIMALS);
    let zeros = "0".repeat(wanted - decimals);
    let text = match verb {
        _ if !size.is_finite() => return "bxXfFeEvgG".contains(verb).then(|| float(size)),
        'b' => {
            let (mantissa, exponent) = binary(size);
            format!("{mantissa}p{exponent:+}")
        }
        'x' | 'X' => hexadecimal(size, precision),
        'f' | 'F' => format!("{size:.decimals$}{zeros}"),
        'e' | 'E' => {
            let scientific = format!("{size:.decimals$e}");
            let (digits, exponent) = split_exponent(&scientific)?;
            format!("{digits}{zeros}e{exponent:+03}")
        }
        'v' | 'g' | 'G' if precision.is_none() => float(size),
        'v' | 'g' | 'G' => {
            let significant = decimals.max(1);
            let scientific = format!("{size:.*e}", significant - 1);
            let (digits, exponent) = split_exponent(&scientific)?;
            match (-4..significant as i32).contains(&exponent) {
                true => {
                    trimmed(&format!("{size:.*}", (significant as i32 - 1 - exponent) as usize))
                }
                false => format!("{}e{exponent:+03}", trimmed(digits)),
            }
        }
        _ => return None,
    };
    Some(if verb.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
}

/// A float as a whole number, and the power of two that it is multiplied by.
fn binary(size: f64) -> (u64, i32) {
    let fraction = size.to_bits() % (1 << FRACTION_BITS);
    match (size.to_bits() >> FRACTION_BITS) as i32 {
        0 => (fraction, -1074),
        biased => (fraction + (1 << FRACTION_BITS), biased - 1075),
    }
}

/// Such as `0x1.4p+01`.
fn hexadecimal(size: f64, precision: Option<usize>) -> String {
    const DIGITS: usize = FRACTION_BITS as usize / 4;
    let (mut mantissa, mut exponent) = binary(size);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = FRACTION_BITS - mantissa.ilog2();
        mantissa <<= shift;
        exponent += (FRACTION_BITS - shift) as i32;
    }
    if let Some(kept) = precision.filter(|kept| *kept < DIGITS) {
        // Rounds to the nearest, and a tie to even.
        let unit = 1_u64 << (4 * (DIGITS - kept));
        mantissa = (mantissa + unit / 2 - 1 + mantissa / unit % 2) / unit * unit;
        if mantissa >> FRACTION_BITS == 2 {
            mantissa /= 2;
            exponent += 1;
        }
    }
    let all = format!("{:0DIGITS$x}", mantissa % (1 << FRACTION_BITS));
    let digits = all.trim_end_matches('0');
    let fraction =
        digits.to_owned() + &"0".repeat(precision.unwrap_or(0).saturating_sub(digits.len()));
    let point = if fraction.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}p{exponent:+03}", mantissa >> FRACTION_BITS)
}

/// What the flag `#` does: the number always has a point, and keeps the zeros of its precision.
fn with_point(number: &str, verb: char, precision: Option<usize>) -> String {
    let marks = if "xX".contains(verb) { ['p', 'P'] } else { ['e', 'E'] };
    let (digits, exponent) = number.split_at(number.find(marks).unwrap_or(number.len()));
    let wanted = if "vgGx".contains(verb) { precision.unwrap_or(6) } else { 0 };
    let significant = match digits {
        "0" => 1,
        _ => digits.replace('.', "").trim_start_matches('0').len(),
    };
    let point = if digits.contains('.') { "" } else { "." };
    [digits, point, &"0".repeat(wanted.saturating_sub(significant)), exponent].concat()
}

/// The number without zeros at the end of its fraction.
fn trimmed(number: &str) -> String {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.').into(),
        false => number.into(),
    }
}

/// A float as `%v` prints it: the shortest digits, with an exponent from a million up.
pub fn float(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    match split_exponent(&format!("{number:e}")) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => number.to_string(),
    }
}

/// The digits and the exponent of a number that Rust wrote with `{:e}`.
pub fn split_exponent(text: &str) -> Option<(&str, i32)> {
    let (digits, exponent) = text.split_once('e')?;
    Some((digits, exponent.parse().ok()?))
}

/// Appends a string as `%q` and `strconv.Quote` write it.
pub fn quote(text: &str, out: &mut String) {
    quote_with('"', false, text, out);
}

fn quote_with(mark: char, only_ascii: bool, text: &str, out: &mut String) {
    out.push(mark);
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'\\' && byte != mark as u8;
    let (plain, rest) = text.split_at(text.bytes().take_while(|byte| is_plain(*byte)).count());
    out.push_str(plain);
    for letter in rest.chars() {
        let code = u32::from(letter);
        match letter {
            _ if letter == mark || letter == '\\' => out.extend(['\\', letter]),
            ' '..='~' => out.push(letter),
            '\x07'..='\r' => out.extend(['\\', b"abtnvfr"[code as usize - 7].into()]),
            '\0'..='\x7f' => _ = write!(out, "\\x{code:02x}"),
            _ if !only_ascii && is_printable(letter) => out.push(letter),
            '\0'..='\u{ffff}' => _ = write!(out, "\\u{code:04x}"),
            _ => _ = write!(out, "\\U{code:08x}"),
        }
    }
    out.push(mark);
}

/// Rust escapes the same characters as Go, and also a combining mark that starts a string.
fn is_printable(letter: char) -> bool {
    matches!(letter, ' '..='~') || String::from_iter(['a', letter]).escape_debug().count() == 2
}
