//! The director has no authority: labels, ledger and timeline are the same with it and without it.
#![allow(clippy::unwrap_used, reason = "a helper of a test fails the test")]

use pinfold_sim::choice::Choices;
use pinfold_sim::driver;
use pinfold_sim::driver::director::{Chronicle, Conduct, Direction};
use pinfold_sim::fault::Fault;
use pinfold_sim::scenario::Scenario;

/// Each strikes the director's sessions, files or calls, and nothing of the driver's own.
const FAULTS: [&str; 6] = [
    "what = 'crash'\nwhom = 'keeper director'\nwhen = { at_ms = 100 }",
    "what = 'crash'\nwhom = 'leg implementer'\nwhen = { after = 'write pipe', by = 'keeper implementer' }",
    "what = 'io_error'\nwhen = { before = 'rename record.json', nth = 4 }",
    "what = 'io_error'\nwhen = { before = 'sync .record.json*', nth = 9 }",
    "what = 'call_fails'\nwhen = { before = 'patch' }",
    "what = 'call_fails'\nwhen = { before = 'take_back', nth = 2 }",
];

/// One issue, which nobody and nothing else disturbs. Its director is as the seed drew it.
fn undisturbed(seed: u64) -> driver::Scenario {
    let mut scenario = driver::Scenario::draw_directed(&mut Choices::seeded(seed));
    scenario.issues.truncate(1);
    driver::Scenario { faults: Vec::new(), operator: Vec::new(), ..scenario }
}

fn chronicles(scenario: &driver::Scenario, director: Option<Direction>) -> Vec<Chronicle> {
    driver::Scenario { director, ..scenario.clone() }.chronicles().unwrap()
}

#[test]
fn an_issue_goes_the_same_way_with_the_director_off_on_and_crashing() {
    for seed in 0..40 {
        let mut scenario = undisturbed(seed);
        let (off, drawn) = (chronicles(&scenario, None), scenario.director.clone().unwrap());
        let sound = Direction { canaries: drawn.canaries.clone(), ..Direction::default() };
        assert_eq!(chronicles(&scenario, Some(sound.clone())), off, "seed {seed}, on");
        assert_eq!(chronicles(&scenario, Some(drawn)), off, "seed {seed}, drifting");
        scenario.faults = FAULTS.map(|fault| toml::from_str::<Fault>(fault).unwrap()).into();
        let conducts = vec![Conduct::Good, Conduct::Good, Conduct::Crash, Conduct::Hang];
        let crashing = Direction { turns: conducts.clone(), workers: conducts, ..sound };
        assert_eq!(chronicles(&scenario, Some(crashing)), off, "seed {seed}, crashing");
    }
}

#[test]
fn a_chronicle_shows_one_more_attempt() {
    let text = "workload = 'director'\nissues = [{ label = 'ready' }]\n";
    let failing = text.replace("' }", "', jobs = { implement = ['fail'] } }");
    let [plain, failing] = [text, &failing].map(|text| match Scenario::parse("", text).unwrap() {
        Scenario::Driver(scenario) => scenario.chronicles().unwrap().remove(0),
        Scenario::Round(_) => unreachable!("it names its workload"),
    });
    assert!(!plain.labels.is_empty());
    assert_ne!(plain.ledger, failing.ledger);
    assert_ne!(plain.timeline, failing.timeline);
}
