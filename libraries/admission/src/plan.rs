//! The prepared form of a policy: a short header, and then one CEL program.
//!
//! The program's first roots are the policy's [`Text`]s. After them each [`Rule`] takes five, and
//! the header says where each [`Section`] of rules ends. The auxiliary expressions come last. So a request
//! finds everything by index.

use tollgate_cel::{Program, Session, Value};
use tollgate_stack::{Frame, within};

use crate::error::Fault;
use crate::settings::{FailurePolicy, Settings};

/// Changes whenever this layout does.
const VERSION: u32 = 1;
const HEADER_WORDS: usize = 6;
const ROOTS_PER_RULE: usize = 5;
const TEXTS: usize = 5;

/// The tag of a mutation that is a JSON Patch. Any other is an apply configuration.
pub const JSON_PATCH: &str = "JSONPatch";

/// Those that a policy lacks are empty.
#[derive(Clone, Copy)]
pub enum Text {
    PolicyName,
    BindingName,
    /// The JSON of `params`.
    Params,
    /// The JSON of `paramKind` and `paramRef`, as a pair.
    ParamSource,
    /// The JSON of `validationActions`.
    Actions,
}

#[derive(Clone, Copy)]
pub enum Section {
    Conditions,
    Validations,
    Annotations,
    Mutations,
}

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub program: Program<'a>,
    pub ignores_errors: bool,
    /// Whether a denial has a line for each failed validation, and not only the first.
    pub tells_every_failure: bool,
    /// Whether an apply configuration may replace what is atomic.
    pub replaces_atomic: bool,
    ends: [u32; 4],
}

/// One condition, validation, annotation or mutation. Its roots are its label, tag, source,
/// expression and message expression.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    program: Program<'a>,
    first: usize,
    section: Section,
    /// Its place in the section.
    index: u32,
}

/// `counts` are the number of rules in each section.
pub fn write(counts: [usize; 4], settings: &Settings, program: &[u8]) -> Vec<u8> {
    let ends = (1..=4).map(|sections| counts[..sections].iter().sum::<usize>() as u32);
    let flags = u32::from(settings.failure_policy == FailurePolicy::Ignore)
        | u32::from(settings.every_failure) << 1
        | u32::from(settings.use_server_side_apply) << 2;
    let header = [VERSION, flags].into_iter().chain(ends);
    header.flat_map(u32::to_le_bytes).chain(program.iter().copied()).collect()
}

impl<'a> Plan<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Fault> {
        let header = bytes.as_chunks().0.first_chunk::<HEADER_WORDS>().ok_or(Fault::Corrupt)?;
        let [VERSION, flags, ends @ ..] = header.map(u32::from_le_bytes) else {
            return Err(Fault::Corrupt);
        };
        if !ends.is_sorted() || ends[3] as usize > bytes.len() / ROOTS_PER_RULE {
            return Err(Fault::Corrupt);
        }
        let program = Program::new(&bytes[4 * HEADER_WORDS..])?;
        Ok(Self {
            program,
            ignores_errors: flags & 1 != 0,
            tells_every_failure: flags & 2 != 0,
            replaces_atomic: flags & 4 != 0,
            ends,
        })
    }

    pub fn text(self, text: Text) -> Result<&'a str, Fault> {
        Ok(self.program.text(text as usize)?)
    }

    pub fn rules(self, section: Section) -> impl ExactSizeIterator<Item = Rule<'a>> {
        let start = (section as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        (start..self.ends[section as usize]).map(move |index| Rule {
            program: self.program,
            first: TEXTS + ROOTS_PER_RULE * index as usize,
            section,
            index: index - start,
        })
    }

    /// The root of the auxiliary expression at this place.
    pub fn auxiliary(self, index: usize) -> usize {
        TEXTS + ROOTS_PER_RULE * self.ends[3] as usize + index
    }

    pub fn has(self, section: Section) -> bool {
        self.rules(section).len() > 0
    }

    /// How Kubernetes names the policy and its binding in a message, if the settings name them.
    pub fn title(self, noun: &str) -> Result<Option<String>, Fault> {
        let policy = self.text(Text::PolicyName)?;
        let binding = self.text(Text::BindingName)?;
        Ok((!policy.is_empty()).then(|| format!("{noun} '{policy}' with binding '{binding}'")))
    }

    pub fn denial_message(self, noun: &str, text: &str) -> Result<String, Fault> {
        Ok(self
            .title(noun)?
            .map_or_else(|| text.into(), |title| format!("{title} denied request: {text}")))
    }
}

impl<'a> Rule<'a> {
    /// A condition's name, a validation's fixed message or an annotation's key.
    pub fn label(self) -> Result<&'a str, Fault> {
        Ok(self.program.text(self.first)?)
    }

    /// A validation's reason, or a mutation's type.
    pub fn tag(self) -> Result<&'a str, Fault> {
        Ok(self.program.text(self.first + 1)?)
    }

    pub fn source(self) -> Result<&'a str, Fault> {
        Ok(self.program.text(self.first + 2)?)
    }

    /// Kubernetes' words for an error in this rule's expression.
    pub fn failure(self, why: &dyn std::fmt::Display) -> Result<String, Fault> {
        Ok(format!("expression '{}' resulted in error: {why}", self.source()?))
    }

    /// The value of its expression.
    pub fn evaluate<'s>(self, session: &mut Session<'s>) -> Result<Value<'s>, tollgate_cel::Error> {
        within(|| self.frame(), || session.evaluate(self.first + 3))
    }

    /// How a stack shows it: by its place in the policy, and the start of its expression.
    fn frame(self) -> Frame {
        const SHOWN_BYTES: usize = 60;
        let list = match self.section {
            Section::Conditions => "matchConditions",
            Section::Validations => "validations",
            Section::Annotations => "auditAnnotations",
            Section::Mutations => "mutations",
        };
        let mut text = format!("{list}[{}]:", self.index);
        for word in self.source().unwrap_or_default().split_ascii_whitespace() {
            if text.len() > SHOWN_BYTES {
                text.push_str(" …");
                break;
            }
            text.extend([" ", word]);
        }
        Frame::named(text)
    }

    /// A rule that has none has the empty string in its place.
    pub fn message_expression(self) -> usize {
        self.first + 4
    }
}
