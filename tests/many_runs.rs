//! A home with a long history.

use std::fs;

use pinfold_core::effect::{Answer, Effect, Machine, Step};
use pinfold_core::round::Home;

use crate::fixture::{Sandbox, leg};

/// The run that `last` means an hour from now, and whether finding it took a listing.
fn last(sandbox: &Sandbox) -> (String, bool) {
    let (home, mut os) =
        (Home { path: sandbox.home().display().to_string() }, pinfold::os::Os::new());
    let mut machine = Machine::new(async |io| home.find(io, "last").await.unwrap().job.run_id);
    let mut has_listed = false;
    loop {
        match machine.poll_step() {
            Step::Perform(ticket, effect) => {
                has_listed |= matches!(effect, Effect::List { .. });
                let mut reply = os.perform(effect);
                if let Ok(Answer::Time(now)) = &mut reply {
                    now.wall += std::time::Duration::from_secs(3600);
                }
                machine.handle_reply(ticket, reply);
            }
            Step::Blocked => unreachable!("every effect has been answered"),
            Step::Done(run_id) => return (run_id.to_string(), has_listed),
        }
    }
}

#[test]
fn the_last_run_is_remembered_only_until_the_runs_change() {
    let sandbox = Sandbox::new();
    let first = sandbox.run(&[leg("a", "true")], 0).id;
    for old in 0..300 {
        fs::create_dir(sandbox.home().join(format!("runs/20200101T000000-{old:06}"))).unwrap();
    }
    assert_eq!([last(&sandbox), last(&sandbox)], [(first.clone(), true), (first.clone(), false)]);
    let second = sandbox.run(&[leg("a", "true")], 0);
    assert_eq!(last(&sandbox), (second.id.clone(), true));
    fs::remove_dir_all(&second.dir).unwrap();
    assert_eq!(last(&sandbox), (first.clone(), true));
    sandbox.write("state/newest.json", "{torn");
    assert_eq!(last(&sandbox), (first, true));
}
