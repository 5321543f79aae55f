//! `pinfold init`.

use std::fs::{self, File};
use std::io::{self, Write};

use pinfold_core::driver::config::{Config, FILE_NAME, ForgeKind};
use pinfold_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::Value;

use super::checkout;
use super::remote::{Cloned, cloned_from};
use crate::cli::report::{Format, Report};
use crate::cli::worktrees::git;
use crate::session;
use crate::text::inert;

/// A file that gives a project away, its set-up if it needs one, and its check. The first fits.
const GUESSES: [(&str, Option<&str>, &str); 10] = [
    ("Cargo.toml", None, "cargo test"),
    ("go.mod", None, "go test ./..."),
    ("pnpm-lock.yaml", Some("pnpm install --frozen-lockfile"), "pnpm test"),
    ("yarn.lock", Some("yarn install"), "yarn test"),
    ("package-lock.json", Some("npm ci"), "npm test"),
    ("package.json", Some("npm install --no-package-lock"), "npm test"),
    ("uv.lock", None, "uv run pytest"),
    ("pyproject.toml", None, "python3 -m pytest"),
    ("gradlew", None, "./gradlew check"),
    ("pom.xml", None, "mvn verify"),
];

#[derive(Serialize)]
struct Written {
    path: String,
    kind: ForgeKind,
    #[serde(flatten)]
    cloned: Option<Cloned>,
    base: String,
    setup: Option<&'static str>,
    check: Option<&'static str>,
}

pub fn init(forge: ForgeKind, format: Format) -> Result<Report> {
    checkout::check_git()?;
    let root = checkout::top(&session::caller()?.cwd)?;
    let guess = GUESSES.iter().find(|(file, ..)| fs::metadata(format!("{root}/{file}")).is_ok());
    let written = Written {
        path: format!("{root}/{FILE_NAME}"),
        kind: forge,
        cloned: (forge != ForgeKind::Local).then(|| cloned_from(&root)).transpose()?,
        base: guess_base(&root),
        setup: guess.and_then(|&(_, setup, _)| setup),
        check: guess.map(|&(.., check)| check),
    };
    let text = written.text();
    Config::parse(&written.path, text.as_bytes())?;
    save(&written.path, &text)?;
    Ok(format.report(&written, |Written { path, base, check, .. }| {
        let check = match check {
            Some(check) => format!("each must pass `{check}`"),
            None => "set `check` there to the command that tests one".to_owned(),
        };
        vec![
            inert(&format!("Wrote {path}. Changes will be made against `{base}`; {check}.")),
            "Next: pinfold doctor, then pinfold issue new TITLE --label pinfold-find".to_owned(),
        ]
    }))
}

/// The origin's default branch, or a usual name, before whatever happens to be checked out.
fn guess_base(root: &str) -> String {
    let target = |name, prefix| {
        let target = git(&["-C", root, "symbolic-ref", "--quiet", name]).ok()?;
        target.strip_prefix(prefix).map(str::to_owned)
    };
    let usual = target("refs/remotes/origin/HEAD", "refs/remotes/origin/")
        .into_iter()
        .chain(["main", "master"].map(str::to_owned))
        .find(|name| checkout::has_branch(root, name));
    usual.or_else(|| target("HEAD", "refs/heads/")).unwrap_or("main".to_owned())
}

impl Written {
    fn forge(&self) -> String {
        let Some(Cloned { url, repo }) = &self.cloned else {
            let about =
                "Issues are Markdown files in .pinfold/issues, and a pull request is a branch";
            return format!("# {about}.\nkind = \"local\"");
        };
        let (kind, token) = match self.kind {
            ForgeKind::Github => (
                "github",
                "# The token is `gh auth token`'s, unless this names a variable that holds one.\n\
                 # token_env = \"GITHUB_TOKEN\"",
            ),
            _ => ("gitea", "# The variable that holds the token.\ntoken_env = \"GITEA_TOKEN\""),
        };
        let (url, repo) = (Value::from(url.as_str()), Value::from(repo.as_str()));
        format!("kind = \"{kind}\"\nurl = {url}\nrepo = {repo}\n{token}")
    }

    fn text(&self) -> String {
        let line = |key, value: Option<&str>, example| match value {
            Some(value) => format!("{key} = \"{value}\""),
            None => format!("# {key} = \"{example}\""),
        };
        // A JSON string is a TOML string.
        let base = Value::from(self.base.as_str());
        let forge = self.forge();
        let setup = line("setup", self.setup, "./install-dependencies");
        let check = line("check", self.check, "make test");
        format!(
            r#"# Settings for `pinfold drive`. `pinfold doctor` checks them.

[forge]
{forge}
base = {base}

[pipeline]
# "manual" leaves an approved change for you to merge. "auto" merges it if the check passes.
merge = "manual"
# Shell commands, run in the issue's worktree: one when it is new, one on every change.
{setup}
{check}

# Who does the work. [phase.implement], [phase.review] and the others override this.
# [phase.default]
# model = "claude"
# cap = 1

# Work stops when one of these is spent.
# [budget]
# issue_usd = 20
# day_usd = 100

# A sandboxed model that says which extra workers it would add. Run `pinfold probe` first.
# [director]
# execution_runtime = "fable_director"
"#
        )
    }
}

fn save(path: &str, text: &str) -> Result<()> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::new(ErrorKind::Conflict, format!("{path} exists"))
            .hint("edit it, or remove it to start again; `pinfold doctor` checks it"),
        _ => Error::unavailable(format!("cannot write {path}: {error}")),
    };
    let mut file = File::create_new(path).map_err(failed)?;
    // Half a file would load, and mean something else.
    file.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path))).map_err(failed)
}
