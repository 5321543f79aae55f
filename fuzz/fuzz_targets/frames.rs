//! An agent's output, in each CLI's dialect.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pinfold_core::effect::Exit;
use pinfold_core::leg::agent::{Cli, MAX_ANSWER_BYTES, Report, Transcript};
use pinfold_core::leg::journal::Ending;
use pinfold_core::leg::site::Stream;
use pinfold_fuzz::assert_survives_storage;

fn report<'a>(cli: Cli, pieces: impl IntoIterator<Item = &'a [u8]>, code: i32) -> Report {
    let mut transcript = Transcript::new(cli);
    pieces.into_iter().for_each(|piece| transcript.feed(Stream::Stdout, piece));
    transcript.report(&Ending::Exited(Exit::Code(code))).expect("it ran")
}

fuzz_target!(|output: &[u8]| {
    for cli in Cli::ALL {
        let whole = report(cli, [output], 0);
        let in_pieces = output.chunks(1 + output.len() % 13);
        assert_eq!(report(cli, in_pieces, 0), whole, "the cuts between reads matter");
        let noise: &[u8] = b"\nnpm warn: this is no frame\n";
        let among_noise = output.split(|&byte| byte == b'\n').flat_map(|line| [line, noise]);
        assert_eq!(report(cli, among_noise, 0), whole, "lines that are no frames matter");
        assert!(report(cli, [output], 1).failure.is_some(), "exit 1 passed for a success");
        assert!(whole.answer.as_ref().is_none_or(|answer| answer.len() <= MAX_ANSWER_BYTES));
        assert!(whole.denied.len() <= whole.denied_total);
        assert_survives_storage(&whole);
    }
});
