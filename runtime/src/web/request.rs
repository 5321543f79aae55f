//! One request: reading what it asks for, off the serving thread, and answering as HTML or JSON.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Json;
use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::Markup;
use pinfold_core::driver::config::Config;
use pinfold_core::driver::read::{self, Known};
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::{Error, ErrorKind, Result};
use serde::Serialize;

use super::html::{self, Links, Section};
use crate::cli::report::Envelope;
use crate::os::Os;
use crate::session;
use crate::workspace::desk::Desk;
use crate::workspace::{Workspace, find_project};

/// Something that can be shown. Its JSON has all that its page has.
pub trait View: Serialize {
    const SECTION: Section;
    /// How often its page asks again. 0 is never.
    const REFRESH_MS: u32 = 1000;

    fn title(&self) -> String;
    fn html(&self, links: &Links) -> Markup;
}

pub struct Site {
    pub links: Links,
    last_good_settings: Mutex<Option<Vec<u8>>>,
}

impl Site {
    pub fn new(links: Links) -> Site {
        Site { links, last_good_settings: Mutex::default() }
    }

    /// After a bad edit the last good settings stay in force, as they do in a driver.
    pub async fn workspace(&self, io: &Io) -> Result<(Workspace, Option<Error>)> {
        let last_good = || self.last_good_settings.lock().unwrap_or_else(PoisonError::into_inner);
        let caller = session::caller()?;
        let project = find_project(&caller)?;
        let parse = |source: &[u8]| Config::parse(&project.config_path(), source);
        let source = project.read_settings(io).await?;
        let (config, bad_edit) = match parse(&source) {
            Ok(config) => {
                *last_good() = Some(source);
                (config, None)
            }
            Err(error) => (parse(last_good().as_ref().ok_or_else(|| error.clone())?)?, Some(error)),
        };
        Ok((Workspace::with(io, caller, project, config).await?, bad_edit))
    }
}

/// An open page must not use up a hosted forge's rate limit, so there the ledgers alone are read.
impl Workspace {
    pub(super) async fn survey_at_home(&self, io: &Io) -> Result<(Vec<Known>, Vec<Error>)> {
        match self.desk() {
            Desk::Local(_) => self.survey(io).await,
            Desk::Hosted(_) => Ok((read::survey(io, &self.project, Vec::new()).await?, Vec::new())),
        }
    }

    /// With its body.
    pub(super) async fn issue_at_home(
        &self,
        io: &Io,
        number: IssueNumber,
    ) -> Result<(Known, String)> {
        let sheet = match self.desk() {
            desk @ Desk::Local(_) => desk.read(io, number).await,
            Desk::Hosted(_) => Err(Error::new(
                ErrorKind::NotFound,
                format!("no driver has taken up issue {number}"),
            )),
        };
        let issue = sheet.as_ref().ok().map(|sheet| sheet.issue.clone());
        let known = Known::read(io, &self.project, number, issue).await;
        let body = match known.ledger.as_ref().map_err(Error::clone)? {
            Some(ledger) => sheet.map_or_else(|_| ledger.request.body.clone(), |sheet| sheet.body),
            None => sheet?.body,
        };
        Ok((known, body))
    }
}

pub struct Asked {
    site: Arc<Site>,
    wants_json: bool,
}

impl FromRequestParts<Arc<Site>> for Asked {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Asked, Infallible> {
        let OriginalUri(uri) = OriginalUri::from_request_parts(parts, site).await?;
        Ok(Asked { site: Arc::clone(site), wants_json: uri.path().starts_with("/api") })
    }
}

impl Asked {
    pub async fn show<V: View>(
        self,
        read: impl AsyncFnOnce(&Io, &Site) -> Result<V> + Send + 'static,
    ) -> Response {
        let wants_json = self.wants_json;
        self.answer(async move |io, site| {
            let view = read(io, site).await?;
            if wants_json {
                return Ok(envelope(Ok(&view)));
            }
            let (links, title) = (&site.links, view.title());
            let page = html::page(links, V::SECTION, &title, V::REFRESH_MS, &view.html(links));
            Ok(Html(page.into_string()).into_response())
        })
        .await
    }

    /// `change` also gives the page on which its effect shows.
    pub async fn act<T: Serialize>(
        self,
        change: impl FnOnce(&Site) -> Result<(T, String)> + Send + 'static,
    ) -> Response {
        let wants_json = self.wants_json;
        self.block(move |site| {
            let (done, page) = change(site)?;
            let onward = || Redirect::to(&site.links.to(&page)).into_response();
            Ok(if wants_json { envelope(Ok(&done)) } else { onward() })
        })
        .await
    }

    pub async fn answer(
        self,
        read: impl AsyncFnOnce(&Io, &Site) -> Result<Response> + Send + 'static,
    ) -> Response {
        self.block(|site| Os::new().run_for_server(async |io| read(io, site).await)).await
    }

    async fn block(
        self,
        work: impl FnOnce(&Site) -> Result<Response> + Send + 'static,
    ) -> Response {
        let site = Arc::clone(&self.site);
        let worked = tokio::task::spawn_blocking(move || work(&site)).await;
        let worked = worked.map_err(|panic| Error::new(ErrorKind::Internal, panic.to_string()));
        worked.flatten().unwrap_or_else(|error| self.refuse(&error))
    }

    pub fn refuse(&self, error: &Error) -> Response {
        let status = match error.kind {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if self.wants_json {
            return (status, envelope::<()>(Err(error))).into_response();
        }
        let title = status.canonical_reason().unwrap_or_default();
        let body = maud::html! { h1 { (title) } (html::errors([error])) };
        let page = html::page(&self.site.links, Section::Overview, title, 5000, &body);
        (status, Html(page.into_string())).into_response()
    }
}

pub fn envelope<T: Serialize>(result: Result<&T, &Error>) -> Response {
    Json(Envelope::of(result)).into_response()
}
