//! The dashboard: a client of a server or a registry, which serves a live page and Prometheus's metrics.
//!
//! ```text
//! browser ──GET /view/…──▶ http ──▶ views ──▶ lines ──▶ server
//!    ▲                                │  └─────────────▶ registry
//!    └──────────── HTML ◀─────────────┘
//! ```
//!
//! **The page asks, and nothing is pushed.** So a page that has stopped reading costs nothing, and there is no queue
//! to bound. Each answer of the server's has a bounded size too, whatever the size of the job.
//!
//! **Views are written here,** and the page's script only swaps in what has changed. So the page and `--timeline`
//! share one picture, and users' text is escaped in one way, by `maud`.
//!
//! **It has a thread of its own,** and never draws on the one that schedules.

mod access;
mod http;
mod lines;
mod log;
mod metrics;
mod route;
mod scores;
mod site;
mod views;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::Addr;

use crate::actors::Runtime;
use crate::actors::registry::RegistryActor;
pub use access::{Access, Token};
use site::Site;
pub use site::{Source, Subject};

/// The longest that an open page waits between two looks, and a little more.
const A_LOOK: Duration = Duration::from_millis(2500);

pub struct Dashboard {
    site: Arc<Site>,
    pub url: String,
    _runtime: Arc<Runtime>,
}

impl Dashboard {
    pub fn start(subject: Subject, socket: TcpListener, access: Access) -> io::Result<Self> {
        let (runtime, url) = (Arc::new(Runtime::start()?), access.url());
        let site = Arc::new(Site::new(subject, access, &runtime));
        let served = site.clone();
        runtime.enter(move || http::serve(served, socket))?;
        Ok(Self { site, url, _runtime: runtime })
    }

    pub fn show_ring(&self, registry: Option<Addr<RegistryActor>>) {
        self.site.ring.send_replace(registry);
    }

    /// Before the process ends, lets a page that is open see how things have turned out.
    pub fn await_a_last_look(&self) {
        let now = Instant::now();
        while self.site.last_look.borrow().is_some_and(|look| look < now && look.elapsed() < A_LOOK) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
