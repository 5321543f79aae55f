//! Follows an agent's output as it arrives, in bounded memory.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::report::note;
use super::{
    Call, Cli, Conclusion, Event, Failure, FailureClass, MAX_FRAME_BYTES, Report, Tokens, Trouble,
};
use crate::durable;
use crate::effect::Exit;
use crate::leg::journal::{Ending, Stop};
use crate::leg::site::Stream;
use crate::time::{Instant, Timestamp};

/// How long a CLI has to exit after its final frame.
pub const LINGER: Duration = Duration::from_secs(5);
pub const MAX_ANSWER_BYTES: usize = 16 << 10;
/// For denied calls, and for models.
const MAX_LISTED: usize = 16;
/// For replies and calls that a later frame may refer to.
const MAX_REMEMBERED: usize = 64;
const STDERR_TAIL_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Turn {
    Open,
    Succeeded,
    Failed(Trouble),
}

pub struct Transcript {
    cli: Cli,
    /// `None` while a line that is too long goes by.
    line: Option<Vec<u8>>,
    stderr_tail: Vec<u8>,
    report: Report,
    turn: Turn,
    mid_message: bool,
    replies: VecDeque<String>,
    calls: VecDeque<(String, Call)>,
    /// Since the last reply of a model.
    trouble: Option<Trouble>,
    resets_at: Option<Timestamp>,
    hopeless: bool,
    cutoff: Option<Instant>,
    /// Past the cutoff. What a CLI says as it is ended changes nothing.
    sealed: bool,
}

impl Transcript {
    pub fn new(cli: Cli) -> Transcript {
        Transcript {
            cli,
            line: Some(Vec::new()),
            stderr_tail: Vec::new(),
            report: Report::default(),
            turn: Turn::Open,
            mid_message: false,
            replies: VecDeque::new(),
            calls: VecDeque::new(),
            trouble: None,
            resets_at: None,
            hopeless: false,
            cutoff: None,
            sealed: false,
        }
    }

    /// Takes the next bytes of a stream, cut anywhere.
    pub fn feed(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Stderr {
            self.stderr_tail.extend_from_slice(bytes);
            self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES));
            return;
        }
        for piece in durable::lines(bytes) {
            self.line.take_if(|line| line.len() + piece.len() > MAX_FRAME_BYTES);
            if let Some(line) = &mut self.line {
                line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// When to end a CLI that has no more to say; at the latest, its `deadline`.
    pub fn poll_cutoff(&mut self, now: Instant, deadline: Instant) -> Option<Instant> {
        if self.turn != Turn::Open {
            let cutoff = if self.hopeless { now } else { deadline.min(now + LINGER) };
            self.sealed |= now >= *self.cutoff.get_or_insert(cutoff);
        }
        self.cutoff
    }

    /// `None` if the CLI never ran.
    pub fn report(&mut self, ending: &Ending) -> Option<Report> {
        self.end_line();
        let trouble = match *ending {
            Ending::Withheld | Ending::CouldNotStart(_) => return None,
            Ending::Exited(Exit::Code(code)) => self.trouble_at_exit(code),
            Ending::Stopped { why: Stop::Concluded, .. } => self.trouble_at_exit(0),
            Ending::Exited(Exit::Signal(_)) | Ending::Stopped { .. } => {
                self.trouble.clone().filter(|trouble| trouble.class != FailureClass::Other)
            }
        };
        Some(Report {
            failure: trouble.map(|trouble| self.failure(trouble)),
            ..self.report.clone()
        })
    }

    fn trouble_at_exit(&self, code: i32) -> Option<Trouble> {
        let mut trouble = match &self.turn {
            Turn::Succeeded if code == 0 => return None,
            Turn::Succeeded => Trouble::other(format!("exit {code} after its final frame")),
            Turn::Failed(trouble) => trouble.clone(),
            Turn::Open => {
                let stderr = String::from_utf8_lossy(&self.stderr_tail);
                let said = self.trouble.as_ref().map_or(stderr.trim(), |trouble| &trouble.message);
                let colon = if said.is_empty() { "" } else { ": " };
                Trouble::other(format!("exit {code} with no final frame{colon}{said}"))
            }
        };
        trouble.class = (trouble.class.if_known())
            .or_else(|| self.trouble.as_ref()?.class.if_known())
            .or_else(|| (self.cli.dialect().class_of_exit)(code))
            .unwrap_or(FailureClass::Other);
        Some(trouble)
    }

    fn failure(&self, Trouble { class, message }: Trouble) -> Failure {
        let fix = match class {
            FailureClass::Authentication => self.cli.dialect().how_to_sign_in,
            FailureClass::RateLimit => "retry once the limit resets, or lower --max-concurrent",
            FailureClass::Credit => "add credit to the account, or raise its quota",
            FailureClass::Other if message == Trouble::brief_swallowed().message => {
                "start the brief with something other than `/`"
            }
            FailureClass::Other => "`pinfold logs` shows what led up to it",
        };
        let resets_at = self.resets_at.filter(|_| class == FailureClass::RateLimit);
        Failure { class, message: note(&message), fix: fix.to_owned(), resets_at }
    }

    fn end_line(&mut self) {
        let line = self.line.replace(Vec::new()).filter(|_| !self.sealed);
        for event in line.and_then(|line| self.cli.events(&line)).unwrap_or_default() {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        let continues = mem::replace(&mut self.mid_message, matches!(event, Event::SaidPiece(_)));
        match event {
            Event::Began => (self.turn, self.cutoff, self.hopeless) = (Turn::Open, None, false),
            Event::Served { id, model, tokens } => {
                self.trouble = None;
                self.list_models(model);
                if !self.replies.contains(&note(&id)) {
                    remember(&mut self.replies, note(&id));
                    self.report.tokens = Some(self.report.tokens.unwrap_or_default().plus(tokens));
                }
            }
            Event::Said(text) => self.say(&text, false),
            Event::SaidPiece(text) => self.say(&text, continues),
            Event::Called { id, call } => {
                self.trouble = None;
                remember(&mut self.calls, (note(&id), call));
            }
            Event::Denied { id, why } => {
                let known = self.calls.iter().rfind(|(known, _)| *known == note(&id));
                self.deny(
                    known.map_or_else(|| Call::new("unknown", &why), |(_, call)| call.clone()),
                );
            }
            Event::Troubled(trouble) => self.trouble = Some(trouble),
            Event::Hopeless => {
                self.hopeless = true;
                self.turn = self.trouble.clone().map_or(Turn::Open, Turn::Failed);
            }
            Event::LimitResets(at) => self.resets_at = Some(at),
            Event::Concluded(conclusion) => self.conclude(conclusion),
            Event::Returned(_) | Event::Warned(_) => {}
        }
    }

    fn conclude(&mut self, conclusion: Conclusion) {
        let Conclusion { trouble, answer, cost, tokens, models, denied } = conclusion;
        if let Some(answer) = answer {
            self.say(&answer, false);
        }
        self.report.cost = cost.or(self.report.cost);
        // An interrupted CLI may count nothing, though its frames showed replies.
        if tokens != Tokens::default() {
            self.report.tokens = Some(tokens);
        }
        self.list_models(models);
        if denied.len() >= self.report.denied_total {
            (self.report.denied, self.report.denied_total) = (Vec::new(), 0);
            denied.into_iter().for_each(|call| self.deny(call));
        }
        self.trouble.take_if(|_| trouble.is_none());
        self.turn = trouble.map_or(Turn::Succeeded, Turn::Failed);
    }

    fn say(&mut self, text: &str, continues: bool) {
        self.trouble = None;
        let Report { answer, answer_truncated, .. } = &mut self.report;
        if !continues {
            (*answer, *answer_truncated) = (None, false);
        }
        let answer = answer.get_or_insert_default();
        let room = if *answer_truncated { 0 } else { MAX_ANSWER_BYTES - answer.len() };
        answer.push_str(&text[..text.floor_char_boundary(room)]);
        *answer_truncated |= text.len() > room;
    }

    fn deny(&mut self, call: Call) {
        self.report.denied_total += 1;
        if self.report.denied.len() < MAX_LISTED {
            self.report.denied.push(call);
        }
    }

    fn list_models(&mut self, models: impl IntoIterator<Item = String>) {
        for model in models.into_iter().map(|model| note(&model)) {
            if !self.report.models.contains(&model) && self.report.models.len() < MAX_LISTED {
                self.report.models.push(model);
            }
        }
    }
}

fn remember<T>(recent: &mut VecDeque<T>, item: T) {
    if recent.len() == MAX_REMEMBERED {
        recent.pop_front();
    }
    recent.push_back(item);
}
