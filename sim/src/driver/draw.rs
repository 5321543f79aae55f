//! From choices to a scenario.
//!
//! Most scenarios have one issue, because a job is a whole round and the boundary is where the
//! bugs are. A few have a crowd and no fault, to judge the scheduler.

use std::collections::BTreeMap;

use pinfold_core::driver::schedule::QueueStrategy;
use pinfold_core::driver::state::{Band, Stage};

use super::Scenario;
use super::project::SETTLE_MS;
use super::scenario::{Act, Conduct, Deed, Issue, Settings, Worker};
use crate::choice::Choices;
use crate::fault::{Fault, Kind, Side, When};
use crate::flow::Flow;
use crate::scenario::WorkloadName;

/// A step, and roughly how many of them there are.
pub(super) type Landmark = (&'static str, u32);

const WRITES: [Landmark; 12] = [
    ("add_label", 2),
    ("add_label", 4),
    ("add_label ready", 1),
    ("add_label hitl", 1),
    ("remove_label", 2),
    ("remove_label", 4),
    ("remove_label review", 1),
    ("post_status", 2),
    ("open_pull", 1),
    ("merge_pull", 1),
    ("push", 2),
    ("close_issue", 1),
];

const READS: [Landmark; 9] = [
    ("get_issue", 10),
    ("list_issues", 3),
    ("get_corrections", 2),
    ("get_checks", 3),
    ("get_pull", 2),
    ("fetch", 4),
    ("check_out", 3),
    ("commit", 2),
    ("discard", 1),
];

/// `*` reaches every step; the rest make the narrow windows likely.
const STEPS: [Landmark; 7] = [
    ("*", 1500),
    ("*", 500),
    ("rename ledger.json", 25),
    ("rename ledger.json", 10),
    ("sync", 80),
    ("write timeline.jsonl", 8),
    ("spawn", 6),
];

const FAULTS: [Kind; 20] = [
    Kind::Crash,
    Kind::Crash,
    Kind::Crash,
    Kind::Crash,
    Kind::Crash,
    Kind::PowerLoss,
    Kind::PowerLoss,
    Kind::Terminate,
    Kind::Hang,
    Kind::IoError,
    Kind::DiskFull,
    Kind::ClockForward,
    Kind::CallFails,
    Kind::CallFails,
    Kind::ReplyLost,
    Kind::LandsLate,
    Kind::LandsLate,
    Kind::Outage,
    Kind::RateLimit,
    Kind::StaleLists,
];

impl Scenario {
    pub fn draw(choices: &mut Choices) -> Scenario {
        let is_crowd = choices.one_in(20);
        let issues =
            if is_crowd { 3 + choices.choose(5) } else { 1 + u32::from(choices.one_in(6)) };
        let mut draw = Draw { misbehaves: choices.one_in(3), is_crowd, issues, choices };
        let mut scenario = Scenario {
            workload: WorkloadName::Driver,
            schedule: Some(draw.choices.choose(u32::MAX).into()),
            settings: draw.settings(),
            director: None,
            issues: (0..issues).map(|index| draw.issue(index)).collect(),
            operator: Vec::new(),
            faults: Vec::new(),
            expect: None,
        };
        if !is_crowd {
            draw.faults(&mut scenario);
            draw.operator(&mut scenario);
            if draw.choices.one_in(16) {
                draw.broken_route_back(&mut scenario);
            }
        } else if draw.choices.one_in(2) {
            rush_hour(&mut scenario);
        }
        scenario
    }
}

/// A queue at one stage, and a P0 that arrives at the back of it.
fn rush_hour(scenario: &mut Scenario) {
    scenario.settings.cap = 1;
    let like_the_rest = Issue {
        label: Stage::Ready,
        band: None,
        filed_ms: 0,
        work_ms: 2_500,
        jobs: BTreeMap::new(),
    };
    scenario.issues = vec![like_the_rest.clone(); 6];
    scenario.issues.push(Issue { band: Some(Band::P0), filed_ms: 100, ..like_the_rest });
}

struct Draw<'a> {
    choices: &'a mut Choices,
    /// Whether workers may fail.
    misbehaves: bool,
    is_crowd: bool,
    issues: u32,
}

impl Draw<'_> {
    fn settings(&mut self) -> Settings {
        use QueueStrategy::{Fifo, Priority, WeightedMix};
        let choices = &mut *self.choices;
        Settings {
            scheduling_model: choices.pick(&Flow::MODELS),
            queue_strategy: choices.pick(&[Priority, Fifo, WeightedMix]),
            auto_merge: self.is_crowd || !choices.one_in(4),
            check: choices.one_in(8),
            setup: choices.one_in(16),
            ci: self.is_crowd || !choices.one_in(6),
            cap: choices.pick(&[1, 1, 2]),
            max_attempts: choices.pick(&[2, 1]),
            max_rejections: choices.pick(&[2, 2, 1, 3]),
            issue_runs: if !self.is_crowd && choices.one_in(8) {
                choices.pick(&[1, 2, 3])
            } else {
                100
            },
            restart_ms: choices.pick(&[0, 0, 1_000, 6_000]),
        }
    }

    fn issue(&mut self, index: u32) -> Issue {
        use Conduct::{Clash, Fail, Hang, Limit, Nitpick, Reject, Rubbish, Straggle, Stubborn};
        use Stage::{Find, Hitl, Plan, Ready, Review};
        use Worker::{Check, Ci, Diagnose, Implement, Setup, Triage};
        let choices = &mut *self.choices;
        let mut jobs: BTreeMap<Worker, Vec<Conduct>> = BTreeMap::new();
        let mut plan =
            |worker, conducts: &[Conduct]| jobs.entry(worker).or_default().extend(conducts);
        for _ in 0..choices.choose(if self.misbehaves { 4 } else { 1 }) {
            let workers = [
                Implement,
                Implement,
                Implement,
                Worker::Review,
                Worker::Review,
                Triage,
                Worker::Plan,
                Worker::Hitl,
                Diagnose,
                Setup,
            ];
            let worker = choices.pick(&workers);
            plan(
                worker,
                &[choices.pick(&[Fail, Hang, Rubbish, Limit, Stubborn, Stubborn, Straggle])],
            );
        }
        match choices.choose(16) {
            0..7 => {}
            7..10 => plan(Worker::Review, &[Reject]),
            10 => plan(Worker::Review, choices.pick(&[&[Reject, Reject], &[Nitpick, Nitpick]])),
            11 => plan(Triage, &[Reject]),
            12 => plan(Ci, &[Stubborn]),
            13 => plan(choices.pick(&[Ci, Check]), &[Fail]),
            _ => plan(Implement, &[Clash]),
        }
        let label = choices
            .pick(&[Ready, Ready, Ready, Ready, Ready, Ready, Find, Plan, Review, Hitl, Hitl]);
        let band = choices.pick(&[None, None, Some(Band::P0), Some(Band::P1), Some(Band::P2)]);
        let is_late = index > 0 && (band == Some(Band::P0) || choices.one_in(4));
        Issue {
            label,
            band,
            filed_ms: if is_late { choices.choose(4_000).into() } else { 0 },
            work_ms: choices.pick(if self.is_crowd { &[2_500, 900] } else { &[300, 900] }),
            jobs,
        }
    }

    fn faults(&mut self, scenario: &mut Scenario) {
        let kinds = [(); 3].map(|()| self.choices.pick(&FAULTS));
        let kinds = &kinds[..=self.choices.index(kinds.len())];
        for _ in 0..self.choices.choose(6) {
            let what = self.choices.pick(kinds);
            let fault = self.fault(what);
            // The sender dies with its write on the way.
            if let (Kind::LandsLate, When::Step { by, step, nth, .. }) = (what, fault.when.clone())
                && self.choices.one_in(2)
            {
                let when = When::Step { by, side: Side::After, step, nth };
                scenario.faults.push(Fault { what: Kind::Crash, whom: None, for_ms: None, when });
            }
            scenario.faults.push(fault);
        }
    }

    /// The backward swap is the narrowest window, and the one that the ledger exists for.
    fn broken_route_back(&mut self, scenario: &mut Scenario) {
        let issue = &mut scenario.issues[0];
        (issue.label, issue.jobs) =
            (Stage::Ready, [(Worker::Review, vec![Conduct::Reject])].into());
        scenario.settings.max_rejections = 2;
        let side = self.choices.pick(&[Side::Before, Side::After]);
        let when = step(self.choices, &[("add_label ready", 1), ("remove_label review", 1)], side);
        let whom = Some("driver".to_owned().into());
        scenario.faults.push(Fault { what: Kind::Crash, whom, for_ms: None, when });
    }

    fn fault(&mut self, what: Kind) -> Fault {
        let when = match what {
            Kind::LandsLate => step(self.choices, &WRITES, Side::Before),
            Kind::StaleLists => step(self.choices, &[("list_issues", 3)], Side::Before),
            Kind::IoError => step(self.choices, &STEPS, Side::Before),
            _ if what.strikes_calls() => {
                let calls = self.choices.pick(&[&WRITES[..], &WRITES, &READS]);
                step(self.choices, calls, Side::Before)
            }
            _ => self.moment(),
        };
        let mut fault = Fault { what, whom: None, for_ms: None, when };
        match what {
            Kind::Crash if self.choices.one_in(8) => {
                fault.whom =
                    Some(self.choices.pick(&["runner", "keeper", "pinfold"]).to_owned().into());
            }
            Kind::Crash | Kind::Terminate | Kind::Hang => {
                fault.whom = Some("driver".to_owned().into())
            }
            Kind::ClockForward => fault.what = self.choices.pick(&[what, Kind::ClockBack]),
            _ => {}
        }
        fault.for_ms = match what {
            Kind::LandsLate => Some(self.choices.pick(&[SETTLE_MS, 1, 1_500])),
            Kind::Outage if self.choices.one_in(8) => Some(20_000),
            Kind::Hang | Kind::DiskFull | Kind::Outage | Kind::RateLimit | Kind::StaleLists => {
                Some(self.choices.pick(&[500, 2_000, 6_000]))
            }
            _ => None,
        };
        fault
    }

    fn operator(&mut self, scenario: &mut Scenario) {
        for (issue, _) in (1..).zip(&scenario.issues).filter(|(_, it)| it.label == Stage::Hitl) {
            scenario.operator.push(Act { does: Deed::Correct, issue, when: self.time() });
        }
        for _ in 0..self.choices.pick(&[0, 0, 0, 1, 1, 2, 3]) {
            let stage = self.choices.pick(&Stage::ALL);
            let does = match self.choices.choose(24) {
                0..4 => Deed::Drag(stage),
                4..7 => Deed::Add(stage),
                7 => Deed::Remove(stage),
                8 => Deed::Intrude(stage),
                9 | 10 => Deed::Unlabel,
                11 | 12 => Deed::Close,
                13..16 => Deed::Correct,
                16 => Deed::MergePull,
                17 => self.choices.pick(&[Deed::ClosePull, Deed::RaiseBudget]),
                18 => Deed::Push,
                19 | 20 => Deed::MoveBase,
                21 | 22 => Deed::SecondDriver,
                _ => Deed::DamageLedger,
            };
            let issue = 1 + u64::from(self.choices.choose(self.issues));
            scenario.operator.push(Act { does, issue, when: self.moment() });
        }
    }

    fn moment(&mut self) -> When {
        if self.choices.one_in(4) {
            return self.time();
        }
        let landmarks = self.choices.pick(&[&STEPS[..], &STEPS, &WRITES, &WRITES, &READS]);
        let side = self.choices.pick(&[Side::Before, Side::After]);
        step(self.choices, landmarks, side)
    }

    fn time(&mut self) -> When {
        let scale_ms = self.choices.pick(&[1_000, 3_000, 10_000]);
        When::At(1 + u64::from(self.choices.choose(scale_ms)))
    }
}

/// One of the driver's.
pub(super) fn step(choices: &mut Choices, landmarks: &[Landmark], side: Side) -> When {
    let (step, steps) = choices.pick(landmarks);
    let step = step.to_owned().try_into().expect("these are steps");
    let (by, nth) = (Some("driver".to_owned().into()), 1 + choices.choose(steps));
    When::Step { by, side, step, nth }
}
