//! `pinfold run` on a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::fixture::{PINFOLD, Sandbox, assert_has, await_child, await_readable, leg};

/// The user's side of a terminal. Dropping it closes the window.
struct Terminal(File);

impl Terminal {
    /// Returns once the round's one leg is running and has been shown.
    fn run(sandbox: &Sandbox, script: &str) -> (Terminal, Child) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let size = Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&master, size).unwrap();
        let tty = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let manifest = sandbox.manifest(&[leg("the-leg", script)]);
        let mut command = sandbox.command("setsid", &["--ctty", PINFOLD, "run", manifest]);
        command.env("TERM", "xterm").stdin(tty()).stdout(tty()).stderr(tty());
        let child = command.spawn().unwrap();
        let mut terminal = Terminal(master.into());
        terminal.read_until("the-leg");
        sandbox.hear("the-leg");
        (terminal, child)
    }

    fn read_until(&mut self, text: &str) {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains(text) {
            await_readable(&self.0, text);
            let mut more = [0; 4096];
            let Ok(length @ 1..) = self.0.read(&mut more) else {
                panic!("`{text}` is not in {:?}", String::from_utf8_lossy(&shown));
            };
            shown.extend(&more[..length]);
        }
    }
}

#[test]
fn ctrl_c_is_a_kill_request() {
    let sandbox = Sandbox::new();
    let (mut terminal, mut run) = Terminal::run(&sandbox, "verdict; escape; ready; hang");
    terminal.0.write_all(b"\x03").unwrap();

    terminal.read_until("cancelled");
    assert_eq!(await_child(&mut run), Some(1));
    sandbox.assert_quiet();
    let round = sandbox.round(&sandbox.json(&["status", "last"]).data());
    assert_has!(round.record("the-leg"), {"status": "cancelled", "recorded_by": "runner"});
    assert_eq!(round.artifacts(), ["the-leg/verdict.md"]);
}

#[test]
fn closing_the_terminal_does_not_stop_the_round() {
    let sandbox = Sandbox::new();
    let (terminal, mut run) = Terminal::run(&sandbox, "ready; hold; echo more; verdict");
    drop(terminal);
    await_child(&mut run);

    assert_has!(sandbox.json(&["status", "last"]).data(), {"terminal": false});
    sandbox.release(1);
    let round = sandbox.round(&sandbox.json(&["wait", "last"]).exits(0).data());
    assert_has!(round.record("the-leg"), {"status": "succeeded", "recorded_by": "runner"});
    assert_eq!(round.artifacts(), ["the-leg/verdict.md"]);
}
