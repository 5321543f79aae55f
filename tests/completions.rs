//! Shell completions.

use crate::fixture::{Sandbox, finish};

#[test]
fn bash_completes_commands_and_options() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.pinfold(&["completions", "bash"]).exits(0).stdout);
    let complete = |words: &str| {
        let script = format!(
            r#". ./script; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _pinfold pinfold "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        finish(&mut sandbox.command("bash", &["-c", &script])).exits(0).stdout
    };
    assert_eq!(complete("pinfold ret"), "retry\n");
    assert_eq!(complete("pinfold gc --ol"), "--older-than\n");
}
