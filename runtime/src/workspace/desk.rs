//! What a person does to issues, on either kind of forge.

use pinfold_core::Result;
use pinfold_core::driver::Project;
use pinfold_core::effect::Io;
use pinfold_core::forge::hosted::Hosted;
use pinfold_core::forge::{CommentId, Forge, Issue, IssueNumber, Local, LocalIssue};
use serde::Serialize;

pub enum Desk<'a> {
    Local(Local<'a>),
    Hosted(Box<Hosted>),
}

/// Where a person finds an issue.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    Path(String),
    Url(String),
}

pub struct Sheet {
    pub issue: Issue,
    pub body: String,
    pub address: Address,
}

impl Desk<'_> {
    pub async fn read(&self, io: &Io, number: IssueNumber) -> Result<Sheet> {
        match self {
            Desk::Local(forge) => {
                let LocalIssue { issue, body, path, .. } = forge.read(io, number).await?;
                Ok(Sheet { issue, body, address: Address::Path(path) })
            }
            Desk::Hosted(forge) => {
                let (issue, body) = forge.require(io, number).await?;
                Ok(Sheet { issue, body, address: Address::Url(forge.remote().issue_url(number)) })
            }
        }
    }

    pub async fn corrections(&self, io: &Io, number: IssueNumber) -> Result<Vec<String>> {
        let remarks = match self {
            Desk::Local(forge) => forge.read(io, number).await?.corrections,
            Desk::Hosted(forge) => forge.corrections(io, number, CommentId::default()).await?,
        };
        Ok(remarks.into_iter().map(|remark| remark.text).collect())
    }

    pub async fn create(
        &self,
        io: &Io,
        project: &Project,
        (title, body): (&str, &str),
        labels: &[String],
    ) -> Result<IssueNumber> {
        match self {
            Desk::Local(forge) => {
                // A deleted issue's ledger must not be taken for the new one's.
                let last = project.issues(io).await?.last().map_or(0, |last| last.0);
                forge.create(io, title, body, labels, IssueNumber(last.saturating_add(1))).await
            }
            Desk::Hosted(forge) => {
                forge.prepare(io, labels).await?;
                let number = forge.create_issue(io, title, body).await?;
                add_labels(forge, io, number, labels).await.map_err(|error| {
                    error.hint(format!("issue {number} was created; use `pinfold issue label`"))
                })?;
                Ok(number)
            }
        }
    }

    pub async fn relabel(
        &self,
        io: &Io,
        number: IssueNumber,
        add: &[String],
        remove: &[String],
    ) -> Result<()> {
        let forge = match self {
            Desk::Local(forge) => return forge.relabel(io, number, add, remove).await.map(drop),
            Desk::Hosted(forge) => forge,
        };
        let (issue, _) = forge.require(io, number).await?;
        forge.prepare(io, add).await?;
        // Adding comes first, so that a driver never finds the issue with no stage.
        add_labels(forge, io, number, add).await?;
        for label in issue.labels.iter().filter(|it| remove.contains(it) && !add.contains(it)) {
            forge.remove_label(io, number, label).await?;
        }
        Ok(())
    }

    pub async fn correct(&self, io: &Io, number: IssueNumber, text: &str) -> Result<()> {
        match self {
            Desk::Local(forge) => forge.correct(io, number, text).await.map(drop),
            Desk::Hosted(forge) => {
                forge.require(io, number).await?;
                forge.correct(io, number, text).await
            }
        }
    }

    pub async fn set_open(&self, io: &Io, number: IssueNumber, open: bool) -> Result<()> {
        match self {
            Desk::Local(forge) => forge.set_open(io, number, open).await,
            Desk::Hosted(forge) => {
                // Pull requests share the numbers, and the same call would close one.
                forge.require(io, number).await?;
                forge.set_open(io, number, open).await
            }
        }
    }
}

async fn add_labels(forge: &Hosted, io: &Io, number: IssueNumber, labels: &[String]) -> Result<()> {
    for label in labels {
        forge.add_label(io, number, label).await?;
    }
    Ok(())
}
