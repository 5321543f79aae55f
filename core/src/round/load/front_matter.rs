//! Markdown that starts with YAML between two fences.

use super::Place;
use super::yaml::{self, Node};
use crate::Result;

const FENCE: &str = "---";

/// Gives the front matter and the text after it. `what` and `keys` are for a refusal.
pub(crate) fn parse<'a>(
    file: &Place,
    text: &'a str,
    what: &str,
    keys: &str,
) -> Result<(Node, &'a str)> {
    let mut offset = 0;
    let mut lines = text.split_inclusive('\n').filter_map(|line| {
        offset += line.len();
        (!line.trim().is_empty()).then(|| (line.trim_end() == FENCE, offset - line.len(), offset))
    });
    let opened = lines.next().is_some_and(|(is_fence, ..)| is_fence);
    let problem = match lines.find(|&(is_fence, ..)| is_fence) {
        _ if !opened => format!("the {what} has no front matter"),
        // The opening fence is parsed too, so that lines are numbered as in the file.
        Some((_, start, end)) => return Ok((yaml::parse(file, &text[..start])?, &text[end..])),
        None => "the front matter never ends".to_owned(),
    };
    let hint = format!("start with a line `---`, then {keys}, then another line `---`");
    Err(file.on_line(1).refuse(problem, hint))
}
