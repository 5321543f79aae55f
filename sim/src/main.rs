//! The `pinfold-sim` command.

mod cli;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use pinfold_core::Error;
use serde_json::json;

/// A simulation makes a few small allocations for each effect.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let (wants_json, result) = match cli::Arguments::try_parse() {
        Ok(arguments) => (arguments.json, arguments.command.run()),
        Err(mistake)
            if mistake.use_stderr() && std::env::args_os().any(|word| word == "--json") =>
        {
            (true, Err(Error::invalid(mistake.to_string().trim())))
        }
        Err(mistake) => mistake.exit(),
    };
    // A reader that has gone away changes nothing about the exit code.
    let _ = match &result {
        _ if wants_json => {
            let (data, error) =
                (result.as_ref().ok().map(|output| &output.data), result.as_ref().err());
            let envelope =
                json!({"ok": error.is_none(), "contract_version": 1, "data": data, "error": error});
            writeln!(std::io::stdout(), "{envelope}")
        }
        Ok(output) => writeln!(std::io::stdout(), "{}", output.lines.join("\n")),
        Err(error) => writeln!(std::io::stderr(), "error: {error}"),
    };
    match result.map(|output| output.replay) {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(command)) => {
            let _ = writeln!(std::io::stderr(), "\nReplay it with: {command}");
            ExitCode::from(1)
        }
        Err(_) => ExitCode::from(2),
    }
}
