//! Runs core over a flight recording, in place of a world.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};

use pinfold_core::driver::{self, Audience, News, Setting};
use pinfold_core::effect::{Effect, Io, Machine, Step, Ticket};
use pinfold_core::flight::{Censor, Line, Recording, Subject, Told};
use pinfold_core::forge::Local;
use pinfold_core::forge::hosted::{Hosted, Remote};
use pinfold_core::leg;
use pinfold_core::repo::{Git, Origin};
use serde::Serialize;

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Replay {
    /// How many lines, after the header, core went through as recorded.
    pub agreed: usize,
    pub effects: u64,
    /// Whether the protocol came to its end. If not, its process was killed or still runs, or the
    /// recording reached its limit.
    pub finished: bool,
    pub difference: Option<Difference>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// In the file.
    pub line: usize,
    pub recorded: String,
    pub replayed: String,
    /// The last line at which core was given a stand-in that it may have acted on. If there is one,
    /// the difference proves nothing.
    pub stand_in: Option<usize>,
}

/// The first line of steps is the file's second.
pub const FIRST_LINE: usize = 2;

pub fn replay(Recording { subject, lines }: &Recording) -> Replay {
    let mut player = Player {
        machine: Machine::new(async |io| play(io, subject).await),
        censor: Censor::new(subject.clone()),
        outstanding: BTreeMap::new(),
        effects: 0,
    };
    let mut replay = Replay { agreed: 0, effects: 0, finished: false, difference: None };
    let mut stand_in = None;
    for (line, recorded) in (FIRST_LINE..).zip(lines) {
        // Core panics at a reply of the wrong kind, which only an edited recording holds.
        let followed = panic::catch_unwind(AssertUnwindSafe(|| player.follow(recorded)));
        if let Err(replayed) = followed.unwrap_or_else(|_| Err("a panic".to_owned())) {
            let recorded = recorded.to_string();
            replay.difference = Some(Difference { line, recorded, replayed, stand_in });
            break;
        }
        replay.agreed += 1;
        match recorded {
            Line::Answered { told, .. } if may_mislead(subject, told) => stand_in = Some(line),
            Line::Done => {
                replay.finished = true;
                break;
            }
            _ => {}
        }
    }
    Replay { effects: player.effects, ..replay }
}

/// A round only passes on the text that is blanked in its records, and a plain leg's output.
fn may_mislead(subject: &Subject, told: &Told) -> bool {
    match (subject, told) {
        (Subject::Keeper(assignment), Told::Withheld(_)) => assignment.spec.cli.is_some(),
        (_, Told::Withheld(_)) | (Subject::Driver { .. }, Told::Masked(_)) => true,
        _ => false,
    }
}

/// What the protocol returned is in no recording.
async fn play(io: &Io, subject: &Subject) {
    match subject {
        Subject::Role(role) => drop(role.play(io).await),
        Subject::Keeper(assignment) => drop(leg::keep(io, assignment).await),
        Subject::Driver { project, caller, mode, program, base, remote } => {
            let origin = match remote {
                Some(remote) => Origin::Remote(remote.git_url()),
                None => Origin::Checkout(project.root.clone()),
            };
            let repo = &Git::new(program.clone(), project.state_dir.clone(), base.clone(), origin);
            let audience = &Nobody;
            let _ = if let Some(remote) = remote {
                let forge = &Hosted::new(Remote::clone(remote));
                driver::drive(io, &Setting { project, caller, forge, repo, audience }, *mode).await
            } else {
                let forge = &Local::new(&project.root, repo);
                driver::drive(io, &Setting { project, caller, forge, repo, audience }, *mode).await
            };
        }
    }
}

struct Nobody;

impl Audience for Nobody {
    fn hear(&self, _: News<'_>) {}
}

struct Player<'a> {
    machine: Machine<'a, ()>,
    censor: Censor,
    outstanding: BTreeMap<u64, (Ticket, Effect)>,
    effects: u64,
}

impl Player<'_> {
    /// Fails with what core did instead.
    fn follow(&mut self, recorded: &Line) -> Result<(), String> {
        if let Line::Answered { back, told } = recorded {
            let number = self.effects.checked_sub(back.saturating_add(1));
            let asked = number.and_then(|number| self.outstanding.remove_entry(&number));
            let (number, (ticket, effect)) = asked.ok_or("no such effect is outstanding")?;
            let reply = told.reply_to(&effect);
            self.censor.answered(number, &reply);
            self.machine.handle_reply(ticket, reply);
            return Ok(());
        }
        let replayed = match self.machine.poll_step() {
            Step::Perform(ticket, effect) => {
                let line = self.censor.asked(&effect);
                self.outstanding.insert(self.effects, (ticket, effect));
                self.effects += 1;
                line
            }
            Step::Blocked => Line::Blocked,
            Step::Done(()) => Line::Done,
        };
        if replayed == *recorded { Ok(()) } else { Err(replayed.to_string()) }
    }
}
