//! Values with their limits in their types.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// From `MIN` to `MAX` characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MIN: usize, const MAX: usize>(String);

pub type Id = Text<1, 128>;

impl<const MIN: usize, const MAX: usize> Text<MIN, MAX> {
    /// For text of our own: cut, or padded, to fit.
    pub fn fitted(text: &str) -> Self {
        let fits = text.len() <= MAX && text.chars().take(MIN).count() == MIN;
        Text(if fits { text.to_owned() } else { format!("{text:MIN$.MAX$}") })
    }
}

impl<const MAX: usize> Default for Text<0, MAX> {
    fn default() -> Self {
        Text(String::new())
    }
}

impl<const MIN: usize, const MAX: usize> TryFrom<String> for Text<MIN, MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.chars().count() {
            length if (MIN..=MAX).contains(&length) => Ok(Text(text)),
            length => Err(format!("{length} characters, where {MIN} to {MAX} are allowed")),
        }
    }
}

impl<const MIN: usize, const MAX: usize> Deref for Text<MIN, MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MIN: usize, const MAX: usize> fmt::Display for Text<MIN, MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<T>")]
pub struct AtMost<T, const MAX: usize>(Vec<T>);

impl<T, const MAX: usize> AtMost<T, MAX> {
    pub fn latest(mut items: Vec<T>) -> Self {
        items.drain(..items.len().saturating_sub(MAX));
        AtMost(items)
    }
}

impl<T, const MAX: usize> Default for AtMost<T, MAX> {
    fn default() -> Self {
        AtMost(Vec::new())
    }
}

impl<T, const MAX: usize> TryFrom<Vec<T>> for AtMost<T, MAX> {
    type Error = String;

    fn try_from(items: Vec<T>) -> Result<Self, String> {
        match items.len() {
            length if length <= MAX => Ok(AtMost(items)),
            length => Err(format!("{length} items, where at most {MAX} are allowed")),
        }
    }
}

impl<T, const MAX: usize> Deref for AtMost<T, MAX> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// The `schema_version` of every contract. Only 1 parses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> u32 {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Version, Self::Error> {
        (number == 1).then_some(Version).ok_or("the only schema_version is 1")
    }
}
