//! The HTTP server.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::access::{Denial, Token};
use super::lines::Trouble;
use super::route::{JobAt, Route};
use super::site::Site;
use super::{metrics, views};
use crate::report::plot::{PAGE_STYLE, PLOT_STYLE};

/// Past this the oldest is dropped, so callers who say nothing, or read nothing, can use up neither our descriptors
/// nor our memory.
const MOST_CONNECTIONS: usize = 64;

const STYLES: [&str; 3] = [PAGE_STYLE, PLOT_STYLE, include_str!("page/dashboard.css")];
const SCRIPTS: [(&str, &str); 3] = [
    ("main.js", include_str!("page/main.js")),
    ("morph.js", include_str!("page/morph.js")),
    ("server.js", include_str!("page/server.js")),
];

type Shared = State<Arc<Site>>;

/// To be called on the thread that is to serve.
pub fn serve(site: Arc<Site>, socket: std::net::TcpListener) -> io::Result<()> {
    let router = Router::new()
        .route("/", get(shell))
        .route("/style.css", get(async || ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], STYLES.concat())))
        .route("/script/{name}", get(script))
        .route("/view/", get(view))
        .route("/view/{*route}", get(view))
        .route("/act/{cluster}/{job}/{action}", post(act))
        .route("/act/replay", post(async |State(site): Shared| outcome(site.replay())))
        .route("/metrics", get(scrape))
        .layer(from_fn_with_state(site.clone(), guard))
        .with_state(site.clone());
    actix_rt::spawn(accept_all(TcpListener::from_std(socket)?, router));
    actix_rt::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            site.drop_idle_lines();
        }
    });
    Ok(())
}

async fn accept_all(socket: TcpListener, router: Router) {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MOST_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        // With a timer, hyper hangs up on a caller whose request has not come within 30 s.
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        connections.push_back(tokio::spawn(connection));
    }
}

async fn guard(State(site): Shared, request: Request, next: Next) -> Response {
    let mut response = match site.access.check(request.uri(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(denial @ Denial::NoToken) => {
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], format!("{denial}\n")).into_response()
        }
        Err(denial @ Denial::Foreign) => (StatusCode::FORBIDDEN, format!("{denial}\n")).into_response(),
    };
    let always = [
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "strict-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    ];
    for (name, value) in always {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn shell(State(site): Shared) -> impl IntoResponse {
    let nonce = Token::random();
    let policy = format!(
        "default-src 'none'; script-src 'self' 'nonce-{}'; style-src 'self'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        nonce.as_str()
    );
    let scripts = SCRIPTS.map(|(name, _)| name);
    let page = views::shell(&site.tabs(), site.can_replay(), &scripts, site.access.token.as_str(), nonce.as_str());
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(page.into_string()))
}

async fn script(Path(name): Path<String>) -> Result<impl IntoResponse, StatusCode> {
    let (_, script) = SCRIPTS.into_iter().find(|&(ours, _)| ours == name).ok_or(StatusCode::NOT_FOUND)?;
    Ok(([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], script))
}

#[derive(Deserialize)]
struct Room {
    width: Option<u32>,
}

async fn view(State(site): Shared, uri: Uri, Query(Room { width }): Query<Room>) -> Response {
    let (asked, width) = (Instant::now(), width.unwrap_or(1000).clamp(280, 2400));
    let route = Route::parse(uri.path().trim_start_matches("/view")).map(|route| site.resolve(route));
    let view = match route {
        Some(route) => site.view(route, width).await,
        None => Err(Trouble::Refused("there is no such page".into())),
    };
    site.last_look.send_replace(Some(asked));
    match view {
        Ok(view) => Html(views::framed(route, &view).into_string()).into_response(),
        Err(Trouble::Refused(why)) => Html(views::framed(None, &views::refusal(&why)).into_string()).into_response(),
        Err(trouble) => outcome(Err(trouble)),
    }
}

async fn act(State(site): Shared, Path((cluster, job, action)): Path<(usize, String, String)>) -> Response {
    match (job.parse().map(|job| JobAt { cluster, job }), &action[..]) {
        (Ok(at), "cancel") => outcome(site.cancel(at).await),
        (Ok(at), "retry") => outcome(site.retry(at).await),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

fn outcome(result: Result<(), Trouble>) -> Response {
    let Err(trouble) = result else { return StatusCode::NO_CONTENT.into_response() };
    let status = if let Trouble::Refused(_) = trouble { StatusCode::CONFLICT } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, views::sentence(&trouble.to_string())).into_response()
}

async fn scrape(State(site): Shared) -> Result<impl IntoResponse, StatusCode> {
    let overviews = site.overviews().await.into_iter().map(Result::ok).collect();
    let text = metrics::encode(overviews, site.picture().await).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
