//! YAML or JSON text as a tree with line numbers. No other module knows the parser.
//!
//! The tree is built from the parser's events, not through serde, so that no scalar is given a
//! type before the schema says which it should have.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScanError, StrInput};

use super::Place;
use crate::{Error, Result};

const MAX_DEPTH: usize = 16;
/// An alias counts as a copy of what it names.
const BUDGET: Size = Size { nodes: 50_000, bytes: 8 << 20 };

#[derive(Clone)]
pub(crate) struct Node {
    pub line: u64,
    pub value: Rc<Value>,
}

pub(crate) enum Value {
    /// Nothing was written.
    Empty,
    Plain(String),
    /// In quotes or in a block, and so text whatever it looks like.
    Quoted(String),
    List(Vec<Node>),
    /// In the order written, with any duplicates.
    Map(Vec<(Node, Node)>),
    /// Kept so that its refusal can name the key.
    Tagged,
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

/// The one document in `text`.
pub(super) fn parse(file: &Place, text: &str) -> Result<Node> {
    // The parser limits how many comments in a row it reports, but not how many it skips.
    let mut options = Options::default();
    options.emit_comments = false;
    let mut builder = Builder {
        file,
        events: Parser::new_from_str_with_options(text, options),
        anchors: BTreeMap::new(),
        spent: Size::default(),
    };
    let root = builder.node(0)?.unwrap_or_else(|| Node { line: 1, value: Rc::new(Value::Empty) });
    match builder.node(0)? {
        None => Ok(root),
        Some(second) => Err(file
            .on_line(second.line)
            .refuse("a second YAML document starts here", "remove the `---` that starts it")),
    }
}

struct Builder<'a> {
    file: &'a Place,
    events: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, (Rc<Value>, Size)>,
    spent: Size,
}

impl<'a> Builder<'a> {
    /// The next node, or `None` where its collection or the text ends.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some((event, line)) = self.event()? else { return Ok(None) };
        if depth > MAX_DEPTH {
            let problem = format!("nested more than {MAX_DEPTH} levels deep");
            return Err(self.file.on_line(line).refuse(problem, "check brackets and indentation"));
        }
        if let Some(anchor) = event.alias_id() {
            return self.alias(anchor, line).map(Some);
        }
        let before = self.spent;
        let bytes = event.scalar().map_or(0, |(text, _)| text.len());
        self.spend(Size { nodes: 1, bytes }, line)?;
        let (anchor, tagged) = (event.anchor_id(), event.tag().is_some());
        let value = match event {
            Event::Scalar { style, .. } if style.is_omitted() => Value::Empty,
            Event::Scalar { value, style, .. } if style.is_plain() => {
                Value::Plain(value.into_owned())
            }
            Event::Scalar { value, .. } => Value::Quoted(value.into_owned()),
            Event::SequenceStart { .. } => Value::List(self.children(depth)?),
            _ => {
                let mut nodes = self.children(depth)?.into_iter();
                Value::Map(std::iter::from_fn(|| nodes.next().zip(nodes.next())).collect())
            }
        };
        let value = Rc::new(if tagged { Value::Tagged } else { value });
        if let Some(anchor) = anchor {
            let size = Size {
                nodes: self.spent.nodes - before.nodes,
                bytes: self.spent.bytes - before.bytes,
            };
            self.anchors.insert(anchor, (Rc::clone(&value), size));
        }
        Ok(Some(Node { line, value }))
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    fn alias(&mut self, anchor: usize, line: u64) -> Result<Node> {
        let Some((value, size)) = self.anchors.get(&anchor).cloned() else {
            let place = self.file.on_line(line);
            return Err(place.refuse("an alias is inside what it names", "write the value out"));
        };
        self.spend(size, line)?;
        Ok(Node { line, value })
    }

    fn spend(&mut self, size: Size, line: u64) -> Result<()> {
        self.spent.nodes += size.nodes;
        self.spent.bytes += size.bytes;
        if self.spent.nodes <= BUDGET.nodes && self.spent.bytes <= BUDGET.bytes {
            return Ok(());
        }
        let (nodes, mebibytes) = (BUDGET.nodes, BUDGET.bytes >> 20);
        Err(self.file.on_line(line).refuse(
            format!("more than {nodes} values or {mebibytes} MiB, with aliases written out"),
            "use fewer values or fewer aliases",
        ))
    }

    /// The next event that starts a node, with its line.
    fn event(&mut self) -> Result<Option<(Event<'a>, u64)>> {
        while let Some(next) = self.events.next_event() {
            match next.map_err(|error| syntax_error(self.file, &error))? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => break,
                (event, span) if event.is_node() => {
                    return Ok(Some((event, span.start.line() as u64)));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Shows none of the text, which may be the value of a variable.
fn syntax_error(file: &Place, error: &ScanError) -> Error {
    let cause = match error.kind() {
        ErrorKind::UnexpectedCharacter { .. } => "unexpected character".to_owned(),
        _ => error.info(),
    };
    file.on_line(error.marker().line() as u64).refuse(
        format!("not valid YAML or JSON: {cause}"),
        "indent with spaces, close every bracket and quote, and put 'single quotes' around \
         a value that holds `: ` or starts with punctuation",
    )
}
