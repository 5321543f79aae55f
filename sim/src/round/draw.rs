//! From choices to a scenario.
//!
//! Each scenario first draws which kinds of trouble it may have, so that a few kinds meet often
//! instead of all kinds drowning each other out.

use std::num::NonZeroUsize;

use pinfold_core::leg::Label;

use super::Scenario;
use super::project::{CAPS, LOG_LIMIT_BYTES};
use super::scenario::{Act, Command, Flaw, Leg, Reaction, default_grace_ms};
use crate::choice::Choices;
use crate::fault::{Fault, Kind, Side, When};
use crate::scenario::WorkloadName;
use crate::script::{Action, Frame};

const LABELS: [&str; 4] = ["a", "b", "c", "d"];
const FILES: [&str; 5] = ["verdict.md", "notes.md", "sub/log.txt", "sub/deep/x", ".gitignore"];
const PAUSES_MS: [u64; 6] = [10, 1, 200, 1_000, 3_000, 8_000];

/// Who, which step, and roughly how many of them there are. `*` reaches every step; the rest make
/// the narrow windows likely.
const LANDMARKS: [(&str, &str, u32); 26] = [
    ("runner", "*", 250),
    ("runner", "*", 60),
    ("keeper", "*", 150),
    ("keeper", "*", 60),
    ("reaper", "*", 300),
    ("submit", "*", 130),
    ("kill", "*", 200),
    ("reap", "*", 200),
    ("pinfold", "*", 800),
    ("runner", "fork", 3),
    ("keeper", "spawn", 2),
    ("keeper", "write", 8),
    ("keeper", "wait", 10),
    ("keeper", "sync", 4),
    ("pinfold", "lock finalize.lock", 3),
    ("pinfold", "scan", 6),
    ("pinfold", "pin", 20),
    ("pinfold", "signal", 4),
    ("pinfold", "copy", 3),
    ("pinfold", "remove", 8),
    ("pinfold", "write journal.jsonl", 10),
    ("pinfold", "sync journal.jsonl", 8),
    ("pinfold", "rename *.json", 10),
    ("pinfold", "rename round.json", 1),
    ("pinfold", "rename end.json", 1),
    ("pinfold", "spawn notify", 1),
];

const FAULTS: [Kind; 16] = [
    Kind::Crash,
    Kind::Crash,
    Kind::Crash,
    Kind::Crash,
    Kind::Hang,
    Kind::Hang,
    Kind::Stop,
    Kind::Terminate,
    Kind::PowerLoss,
    Kind::PowerLoss,
    Kind::IoError,
    Kind::IoError,
    Kind::DiskFull,
    Kind::SwapSymlink,
    Kind::Grow,
    Kind::ClockBack,
];

impl Scenario {
    pub fn draw(choices: &mut Choices) -> Scenario {
        let mut draw = Draw { forks: choices.one_in(2), plants: choices.one_in(3), choices };
        let legs = draw.choices.pick(&[1, 1, 2, 2, 2, 3, 4]);
        let (mut operator, mut faults) = (draw.operator(), draw.faults());
        if draw.choices.one_in(if draw.plants { 2 } else { 8 }) {
            draw.collections(&mut operator, &mut faults);
        }
        // A kill that finds legs still queued is otherwise rare.
        let has_queue = draw.choices.one_in(12);
        if has_queue {
            let when = When::At(draw.choices.pick(&[1, 100]));
            operator.push(Act { does: Command::Kill, grace_ms: 0, when });
        }
        let legs = if has_queue { LABELS.len() } else { legs };
        let is_killed = operator.iter().any(|act| act.does == Command::Kill);
        Scenario {
            workload: WorkloadName::Round,
            schedule: Some(draw.choices.choose(u32::MAX).into()),
            max_concurrent: NonZeroUsize::new(if has_queue { 1 } else { draw.choices.index(3) }),
            stagger_ms: draw.choices.pick(&[0, 0, 0, 500]),
            notifier: (!draw.choices.one_in(6)).then(|| draw.reactions()),
            flaw: draw.choices.one_in(60).then(|| {
                draw.choices.pick(&[Flaw::MissingBrief, Flaw::DuplicateKey, Flaw::ReservedVariable])
            }),
            legs: LABELS[..legs].iter().map(|label| draw.leg(label, is_killed)).collect(),
            operator,
            retry: draw.choices.one_in(10),
            faults,
            expect: None,
        }
    }
}

struct Draw<'a> {
    choices: &'a mut Choices,
    /// Whether legs fork, and whether they leave hostile files.
    forks: bool,
    plants: bool,
}

impl Draw<'_> {
    fn leg(&mut self, label: &str, is_killed: bool) -> Leg {
        let name = |text: &str| Label::try_from(text.to_owned()).expect("these are labels");
        let mut script = self.actions(2);
        let claude = self.choices.one_in(4);
        if claude {
            let frames = [Some(Frame::Success), Some(Frame::Success), Some(Frame::Error), None];
            script.extend(self.choices.pick(&frames).map(Action::Conclude));
        }
        script.extend(match self.choices.choose(12) {
            0..6 => vec![],
            6 | 7 => vec![Action::Exit(1)],
            8 => vec![Action::Linger],
            9 => vec![Action::IgnoreTerm, Action::Linger],
            10 => vec![Action::TrapTerm(0), Action::Linger],
            _ if self.choices.one_in(2) => vec![Action::Suspend],
            _ => vec![Action::Abort],
        });
        Leg {
            label: name(label),
            cwd: self.choices.one_in(3).then(|| name("shared")),
            timeout_s: if is_killed && !self.choices.one_in(3) {
                100
            } else {
                self.choices.pick(&[10, 2, 5])
            },
            agent: self.choices.one_in(4),
            claude,
            script,
        }
    }

    fn actions(&mut self, generations: u32) -> Vec<Action> {
        let mut actions = Vec::new();
        for _ in 0..self.choices.choose(6) {
            match self.choices.choose(10) {
                0 | 1 if self.plants => self.plant(&mut actions),
                2 | 3 if self.forks && generations > 0 => actions.push(self.fork(generations - 1)),
                4 | 5 => actions.push(Action::SleepMs(self.choices.pick(&PAUSES_MS))),
                6 if self.choices.one_in(8) => actions.push(Action::Print(LOG_LIMIT_BYTES + 1)),
                6 => actions.push(Action::Print(10)),
                _ => actions.push(Action::Write(self.choices.pick(&FILES).to_owned())),
            }
        }
        actions
    }

    fn fork(&mut self, generations: u32) -> Action {
        let habits = [Action::NewSession, Action::NewGroup, Action::ClearEnv, Action::IgnoreTerm];
        let mut script: Vec<Action> =
            habits.into_iter().filter(|_| self.choices.one_in(2)).collect();
        script.extend(self.actions(generations));
        script.extend((!self.choices.one_in(3)).then_some(Action::Linger));
        Action::Fork(script)
    }

    fn plant(&mut self, actions: &mut Vec<Action>) {
        let path = self.choices.pick(&["planted", "verdict.md", "sub", "sub/planted"]).to_owned();
        let root = self.choices.pick(&["", ".."]).to_owned();
        let action = match self.choices.choose(13) {
            0 | 1 => Action::Symlink(path),
            2 => Action::SymlinkDir(path),
            3 | 4 => Action::HardLink(path),
            5 => Action::Fifo(path),
            6 => Action::Restrict(path),
            7 => Action::Fill { path, bytes: CAPS.bytes - 1 + u64::from(self.choices.choose(3)) },
            8 => Action::Litter { path, files: 4 + self.choices.index(CAPS.entries) as u64 },
            9 => Action::Write("sub/deep/deeper/x".to_owned()),
            10 => Action::Discard(path),
            11 => Action::Discard(root),
            _ => {
                actions.push(Action::Discard(root.clone()));
                Action::SymlinkDir(root)
            }
        };
        actions.push(action);
    }

    fn reactions(&mut self) -> Vec<Reaction> {
        let failures = self.choices.pick(&[0, 0, 0, 0, 0, 0, 1, 2]);
        (0..failures)
            .map(|_| self.choices.pick(&[Reaction::Fail, Reaction::Fail, Reaction::Hang]))
            .collect()
    }

    fn operator(&mut self) -> Vec<Act> {
        use Command::{EditBriefs, ForeignEnd, Kill, Output, Reap, Status, Wait};
        let count = self.choices.pick(&[0, 0, 1, 1, 2, 3]);
        let act = |_| Act {
            does: self.choices.pick(&[
                Kill, Kill, Kill, Kill, Reap, Reap, Wait, Status, Output, ForeignEnd, ForeignEnd,
                EditBriefs,
            ]),
            grace_ms: self.choices.pick(&[default_grace_ms(), 2_000, 0]),
            when: if self.choices.one_in(2) { self.time() } else { self.landmark() },
        };
        (0..count).map(act).collect()
    }

    /// One `gc` at any moment, one that is likely to find the run over, and a fault for them.
    fn collections(&mut self, operator: &mut Vec<Act>, faults: &mut Vec<Fault>) {
        for when in [self.landmark(), When::At(self.choices.pick(&[110_000, 30_000, 12_000]))] {
            operator.push(Act { does: Command::Gc, grace_ms: default_grace_ms(), when });
        }
        let what = self.choices.pick(&[
            Kind::PowerLoss,
            Kind::PowerLoss,
            Kind::Crash,
            Kind::IoError,
            Kind::Hang,
        ]);
        let (step, steps) =
            self.choices.pick(&[("*", 120), ("remove", 20), ("remove", 20), ("sync", 4)]);
        faults.push(Fault {
            what,
            whom: None,
            for_ms: None,
            when: self.step("gc", step, steps, Side::Before),
        });
    }

    fn faults(&mut self) -> Vec<Fault> {
        let kinds = [(); 3].map(|()| self.choices.pick(&FAULTS));
        let kinds = &kinds[..=self.choices.index(kinds.len())];
        let mut faults = Vec::new();
        for (what, odds) in [(Kind::PidReuse, 3), (Kind::IdleInit, 8)] {
            if self.choices.one_in(odds) {
                faults.push(Fault { what, whom: None, for_ms: None, when: When::At(0) });
            }
        }
        for _ in 0..self.choices.choose(7) {
            let what = self.choices.pick(kinds);
            faults.push(self.fault(what));
        }
        faults
    }

    fn fault(&mut self, what: Kind) -> Fault {
        let when = if self.choices.one_in(6) { self.time() } else { self.landmark() };
        let mut fault = Fault { what, whom: None, for_ms: None, when };
        match what {
            Kind::Crash | Kind::Terminate | Kind::Hang | Kind::Stop
                if matches!(fault.when, When::At(_)) || self.choices.one_in(4) =>
            {
                let whom = self.choices.pick(&[
                    "runner", "runner", "runner", "keeper", "keeper a", "reaper", "pinfold",
                ]);
                fault.whom = Some(whom.to_owned().into());
            }
            Kind::IoError => {
                let (by, step, steps) = self.choices.pick(&LANDMARKS);
                fault.when = self.step(by, step, steps, Side::Before);
            }
            Kind::SwapSymlink => {
                fault.what = self.choices.pick(&[what, Kind::SwapHardLink, Kind::SwapFifo]);
                let step = self.choices.pick(&["open_untrusted", "open_untrusted *.md", "remove"]);
                fault.when = self.step("pinfold", step, 5, Side::Before);
            }
            Kind::Grow => fault.when = self.step("pinfold", "copy", 3, Side::Before),
            Kind::ClockBack => fault.what = self.choices.pick(&[what, Kind::ClockForward]),
            _ => {}
        }
        if matches!(what, Kind::Hang | Kind::Stop | Kind::DiskFull) && !self.choices.one_in(4) {
            fault.for_ms = Some(self.choices.pick(&PAUSES_MS));
        }
        fault
    }

    fn time(&mut self) -> When {
        let scale_ms = self.choices.pick(&[1_000, 20, 4_000, 15_000, 50_000]);
        When::At(1 + u64::from(self.choices.choose(scale_ms)))
    }

    fn landmark(&mut self) -> When {
        let (by, step, steps) = self.choices.pick(&LANDMARKS);
        let side = self.choices.pick(&[Side::Before, Side::After]);
        self.step(by, step, steps, side)
    }

    fn step(&mut self, by: &str, step: &str, steps: u32, side: Side) -> When {
        let step = step.to_owned().try_into().expect("these are steps");
        When::Step {
            by: Some(by.to_owned().into()),
            side,
            step,
            nth: 1 + self.choices.choose(steps),
        }
    }
}
