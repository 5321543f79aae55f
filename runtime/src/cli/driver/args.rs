//! The driver's part of the command line.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Subcommand};
use pinfold_core::driver::config::ForgeKind;
use pinfold_core::forge::IssueNumber;
use pinfold_core::time::Date;

use crate::web::Serve;

#[derive(Subcommand)]
pub enum Command {
    /// Write a pinfold.toml for this repository, so that its issues can be driven
    Init {
        /// Where issues live
        #[arg(long, value_name = "KIND", default_value = "local", value_parser = forge_kind())]
        forge: ForgeKind,
    },
    /// Check that the driver has all that it needs, and say how to fix what it lacks
    Doctor,
    /// Create, read and steer issues
    #[command(subcommand)]
    Issue(IssueCommand),
    /// Take labelled issues to a reviewed change. Ctrl-C lets running jobs finish; a second stops them
    Drive(Drive),
    /// Show all that has happened to an issue, or the log or the answer of one of its runs
    Timeline(Timeline),
    /// Say which lines of the bar for leaving shadow mode the records meet
    Evidence {
        /// Count only issues taken up on or after this UTC date, such as 2027-01-31
        #[arg(long, value_name = "DATE")]
        since: Option<Date>,
    },
    /// Serve a status page for issues, rounds and the director, with a JSON API and metrics
    Serve(Serve),
}

#[derive(Subcommand)]
pub enum IssueCommand {
    /// Create an issue. Work starts when it has a pipeline label
    New {
        title: String,
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        #[arg(allow_hyphen_values = true)]
        body: String,
        /// May be repeated
        #[arg(long = "label", value_name = "LABEL")]
        labels: Vec<String>,
    },
    /// List every issue, ended ones too
    List,
    /// Show an issue, where it stands, and how to go on
    Show(Which),
    /// Add and remove labels. A new pipeline label moves the issue to that stage
    #[command(group = ArgGroup::new("change").args(["add", "remove"]).required(true).multiple(true))]
    Label {
        #[command(flatten)]
        which: Which,
        #[arg(long, value_name = "LABEL")]
        add: Vec<String>,
        #[arg(long, value_name = "LABEL")]
        remove: Vec<String>,
    },
    /// Tell the agents what to do differently. An issue that has stopped goes on
    Correct {
        #[command(flatten)]
        which: Which,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Close an issue. Work ends after its running job, and its branch is kept
    Close(Which),
    /// Open a closed issue again
    Reopen(Which),
}

#[derive(Args)]
pub struct Which {
    #[arg(value_name = "N", value_parser = issue_number)]
    pub number: IssueNumber,
}

#[derive(Args)]
pub struct Drive {
    /// Return when every issue has ended or waits for a person
    #[arg(long)]
    pub until_idle: bool,
    /// Say what would be done first with each issue, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Serve the status page meanwhile, at HOST:PORT or at a port of 127.0.0.1
    #[arg(long, value_name = "ADDR", conflicts_with = "dry_run")]
    pub listen: Option<String>,
    /// Take the page's access token from this file, instead of making a new one
    #[arg(long, value_name = "FILE", requires = "listen")]
    pub token_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("part").args(["log", "answer"]))]
pub struct Timeline {
    #[command(flatten)]
    pub which: Which,
    /// Print a job's log instead: a run id from the timeline, a unique prefix of one, or `last`
    #[arg(long, value_name = "RUN")]
    pub log: Option<String>,
    /// Print the plan, patch or review that a job or one of the director's workers gave
    #[arg(long, value_name = "RUN")]
    pub answer: Option<String>,
    /// Keep printing until the job ends
    #[arg(short, long, requires = "log")]
    pub follow: bool,
    /// Print the bytes as they are, control characters included
    #[arg(long, requires = "part")]
    pub raw: bool,
}

fn forge_kind() -> impl TypedValueParser<Value = ForgeKind> {
    PossibleValuesParser::new(ForgeKind::NAMED.map(|(name, _)| name)).map(|given| {
        let found = ForgeKind::NAMED.into_iter().find(|(name, _)| *name == given);
        found.expect("clap allows no other name").1
    })
}

fn issue_number(text: &str) -> Result<IssueNumber, &'static str> {
    let number = text.strip_prefix('#').unwrap_or(text).parse();
    number.map(IssueNumber).map_err(|_| "expected an issue's number")
}
