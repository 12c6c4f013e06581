//! Python's view of characters: white space, case, and what `repr` prints as it is.
//!
//! Each Python has its own version of Unicode, and so has Rust. We answer only where all agree.

use unicode_general_category::{GeneralCategory as Category, get_general_category as category};

use super::context::Context;
use super::strings::{Flat, Str};
use super::{Fault, Outcome};
use crate::data::{Origin, Text};

const UNSURE: Fault =
    Fault::Unsupported("a character that Python's versions may treat differently");

/// Python counts the four separators U+001C to U+001F too.
#[inline]
pub(crate) fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

pub(crate) fn ends_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn known(c: char) -> Outcome<Category> {
    Some(category(c)).filter(|&found| found != Category::Unassigned).ok_or(UNSURE)
}

pub(crate) fn is_printable(c: char) -> Outcome<bool> {
    use Category::*;
    let hidden = matches!(
        known(c)?,
        Control | Format | PrivateUse | LineSeparator | ParagraphSeparator | SpaceSeparator
    );
    Ok(c == ' ' || !hidden)
}

pub(crate) fn is_alpha(c: char) -> Outcome<bool> {
    use Category::*;
    Ok(matches!(
        known(c)?,
        UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter
    ))
}

pub(crate) fn is_digit(c: char) -> Outcome<bool> {
    match known(c)? {
        Category::OtherNumber => Err(UNSURE),
        found => Ok(found == Category::DecimalNumber),
    }
}

pub(crate) fn is_alphanumeric(c: char) -> Outcome<bool> {
    Ok(is_alpha(c)? || c.is_numeric())
}

/// Whether it is upper case, or `None` if it has no case.
fn is_upper(c: char) -> Outcome<Option<bool>> {
    match (known(c)?, c.is_uppercase(), c.is_lowercase()) {
        (Category::TitlecaseLetter, ..) | (Category::LowercaseLetter, _, false) => Err(UNSURE),
        (Category::ModifierLetter, _, true) => Err(UNSURE),
        (_, upper, lower) => Ok((upper || lower).then_some(upper)),
    }
}

/// `str.isupper` or `str.islower`.
pub(crate) fn has_one_case(text: &str, upper: bool) -> Outcome<bool> {
    let mut any = false;
    for c in text.chars() {
        match is_upper(c)? {
            Some(found) if found != upper => return Ok(false),
            found => any |= found.is_some(),
        }
    }
    Ok(any)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Case {
    Upper,
    Lower,
    Capitalize,
    /// `str.title`: a word starts after any character without case.
    Title,
    /// Jinja's `title` filter: a word starts after white space, a hyphen or an opening bracket.
    TitleFilter,
}

pub(crate) fn recase<'a>(cx: &Context<'a>, flat: Flat<'a>, case: Case) -> Outcome<Str<'a>> {
    cx.spend(flat.text.len())?;
    let mut out = Text::default();
    let mut starts_word = true;
    for (c, origin) in flat.chars() {
        let up = case == Case::Upper || (starts_word && case != Case::Lower);
        let titled = up && matches!(case, Case::Capitalize | Case::Title);
        match c {
            _ if c.is_ascii() && up => out.push_char(c.to_ascii_uppercase(), origin),
            _ if c.is_ascii() => out.push_char(c.to_ascii_lowercase(), origin),
            // The title case of ligatures, digraphs and Georgian is not their upper case.
            'Ǆ'..='ǌ' | 'Ǳ'..='ǳ' | 'ა'..='ჿ' if titled => return Err(UNSURE),
            _ if titled && c.to_uppercase().len() > 1 => return Err(UNSURE),
            _ if up => push_known(&mut out, c, c.to_uppercase(), origin)?,
            // Its lower case depends on its neighbours.
            'Σ' => return Err(Fault::Unsupported("the lower case of a sigma")),
            _ => push_known(&mut out, c, c.to_lowercase(), origin)?,
        }
        starts_word = match case {
            Case::Title => is_upper(c)?.is_none(),
            Case::TitleFilter => is_space(c) || "-({[<".contains(c),
            _ => false,
        };
    }
    cx.string(&out)
}

fn push_known(
    out: &mut Text,
    old: char,
    new: impl Iterator<Item = char>,
    origin: Origin,
) -> Outcome<()> {
    for c in new {
        if c != old {
            known(old).and(known(c))?;
        }
        out.push_char(c, origin);
    }
    Ok(())
}
