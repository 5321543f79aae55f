//! Which address shows what. Each page's JSON is at the same path under `/api`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Query, Request};
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Form, Json, Router, middleware};
use pinfold_core::forge::IssueNumber;
use pinfold_core::round::{self, DEFAULT_KILL_GRACE, read};
use pinfold_core::{Error, ErrorKind};
use serde::Deserialize;
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::guard::{Pass, guard};
use super::html::{self, Links};
use super::pages::{bar, director, file, issue, issues, log, overview, rounds};
use super::request::{Asked, Site};
use super::{metrics, scheduling};
use crate::harvested::Harvested;
use crate::os::Os;
use crate::session::with_run;

/// The longest correction, with every byte escaped.
const MAX_BODY_BYTES: usize = 512 << 10;

type Route = MethodRouter<Arc<Site>>;

/// A page that `read` makes from what the extractor takes out of the address.
macro_rules! page {
    ($read:path) => {
        get(|asked: Asked| asked.show(async |io, site| $read(io, site).await))
    };
    ($read:path, $from:ident) => {
        get(|asked: Asked, taken: Result<$from<_>, _>| async move {
            match taken {
                Ok($from(taken)) => {
                    asked.show(async move |io, site| $read(io, site, taken).await).await
                }
                Err(refusal) => asked.refuse(&Error::invalid(ToString::to_string(&refusal))),
            }
        })
    };
}

pub fn app(pass: Pass) -> Router {
    let pages = Router::new()
        .route("/overview", page!(overview::read))
        .route("/issues", page!(issues::read, Query))
        .route("/issues/{number}", page!(issue::read, Path))
        .route("/issues/{number}/change", page!(file::change, Path))
        .route("/issues/{number}/runs/{run}", page!(log::of_job, Path))
        .route("/issues/{number}/correct", post(correct))
        .route("/rounds", page!(rounds::list, Query))
        .route("/rounds/{run}", page!(rounds::read, Path))
        .route("/rounds/{run}/legs/{label}", page!(log::of_leg, Path))
        .route("/rounds/{run}/files/{*path}", page!(file::artifact, Path))
        .route("/rounds/{run}/raw/{*path}", get(download))
        .route("/rounds/{run}/kill", post(kill))
        .route("/director", page!(director::read))
        .route("/evidence", page!(bar::read, Query));
    let nowhere = async |asked: Asked| {
        asked.refuse(&Error::new(ErrorKind::NotFound, "there is no such page"))
    };
    let site = Arc::new(Site::new(Links::new(&pass.token)));
    Router::new()
        .nest("/api", pages.clone())
        .merge(pages)
        .route("/", page!(overview::read))
        .route("/api/scheduling/status", get(scheduling::status))
        .route("/metrics", get(metrics::metrics))
        .route("/page.css", asset("text/css", include_str!("assets/page.css")))
        .route("/page.js", asset("text/javascript", include_str!("assets/page.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .fallback(nowhere)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(pass), guard))
        .with_state(site)
}

fn asset(kind: &'static str, text: &'static str) -> Route {
    get(move || async move { ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], text) })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Correction {
    #[serde(alias = "correction")]
    text: String,
}

async fn correct(
    asked: Asked,
    number: Result<Path<IssueNumber>, PathRejection>,
    request: Request,
) -> Response {
    let kind = request.headers().get(CONTENT_TYPE);
    let sent = if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
        Json::from_request(request, &()).await.map(|Json(it)| it).map_err(|it| it.body_text())
    } else {
        Form::from_request(request, &()).await.map(|Form(it)| it).map_err(|it| it.body_text())
    };
    let act = move |site: &Site| {
        let Path(number) = number.map_err(|refusal| Error::invalid(refusal.body_text()))?;
        let Correction { text } = sent.map_err(Error::invalid)?;
        let (workspace, _) = Os::new().run(async |io| site.workspace(io).await)?;
        // A form sends each line's end as CRLF.
        let (desk, text) = (workspace.desk(), text.replace("\r\n", "\n"));
        let open = workspace.os()?.run_for_server(async |io| {
            desk.correct(io, number, &text).await?;
            Ok::<_, Error>(desk.read(io, number).await.ok().map(|sheet| sheet.issue.open))
        })?;
        Ok((json!({"number": number, "open": open}), format!("/issues/{number}")))
    };
    asked.act(act).await
}

/// Only the first stage. The round's own reaper sees to the second, and the page shows both.
async fn kill(asked: Asked, Path(name): Path<String>) -> Response {
    let act = move |_: &Site| {
        let status = Os::new().run_for_server(async |io| {
            let request = async |run: &mut round::Run| {
                round::request_kill(io, run, DEFAULT_KILL_GRACE).await?;
                read::status(io, run).await
            };
            with_run(io, &name, request).await
        })?;
        let page = format!("/rounds/{}", status.run_id);
        Ok((status, page))
    };
    asked.act(act).await
}

/// Always a download, and with no origin even if a browser were to show it.
async fn download(asked: Asked, Path((name, path)): Path<(String, String)>) -> Response {
    let read = async move |io: &_, _: &Site| {
        let Harvested { file, size } =
            with_run(io, &name, async |run| Harvested::open(io, run, &path).await).await?;
        let name = html::escape_path(path.rsplit('/').next().unwrap_or_default());
        let headers = [
            (CONTENT_TYPE, "application/octet-stream".to_owned()),
            (CONTENT_LENGTH, size.to_string()),
            (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
            (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".to_owned()),
        ];
        let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
        Ok((headers, Body::from_stream(chunks)).into_response())
    };
    asked.answer(read).await
}
