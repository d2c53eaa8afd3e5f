//! The console: read-only pages that are rendered here, and that one small script keeps fresh.

mod chart;
mod history;
mod pages;
mod servers;
mod text;
mod view;
mod warnings;

use std::sync::Arc;

use askama::Template;
use howdah_protocol::{Proof, Scope};
use howdah_runtime::http::{Request, Response, Router, Rule, StatusCode};

use crate::monitoring::{Monitor, mount_read_only};
use history::History;
pub(crate) use text::printable;
use view::{Link, Page};

const ASSETS: [(&str, &str, &[u8]); 3] = [
    ("/console/style.css", "text/css; charset=utf-8", include_bytes!("assets/style.css")),
    ("/console/live.js", "text/javascript; charset=utf-8", include_bytes!("assets/live.js")),
    ("/console/icon.svg", "image/svg+xml", include_bytes!("assets/icon.svg")),
];

struct Console {
    monitor: Arc<Monitor>,
    history: History,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Overview,
    DataNodes,
    Files,
    Damage,
    Tables,
    Scanners,
    Actors,
    Connect,
}

impl Tab {
    const ALL: [Self; 8] = [
        Self::Overview,
        Self::DataNodes,
        Self::Files,
        Self::Damage,
        Self::Tables,
        Self::Scanners,
        Self::Actors,
        Self::Connect,
    ];

    fn name_and_path(self) -> (&'static str, &'static str) {
        match self {
            Self::Overview => ("Overview", "/"),
            Self::DataNodes => ("DataNodes", "/console/datanodes"),
            Self::Files => ("Files", "/console/files"),
            Self::Damage => ("Damage", "/console/damage"),
            Self::Connect => ("Connect", "/console/connect"),
            Self::Tables => ("Tables", "/console/tables"),
            Self::Scanners => ("Scanners", "/console/scanners"),
            Self::Actors => ("Actors", "/console/actors"),
        }
    }

    fn name(self) -> &'static str {
        self.name_and_path().0
    }

    fn path(self) -> &'static str {
        self.name_and_path().1
    }

    /// The files are read as the caller. The rest is asked as a server, so what tells of others' work is kept back.
    fn rule(self) -> Rule {
        match self {
            Self::Overview | Self::DataNodes | Self::Files | Self::Connect => Rule::User,
            Self::Damage | Self::Tables | Self::Scanners | Self::Actors => Rule::Superuser,
        }
    }

    fn is_of_tables(self) -> bool {
        matches!(self, Self::Tables | Self::Scanners)
    }

    /// A delegation token of HDFS is good only for files, even a superuser's.
    fn is_open_to(self, proof: &Proof) -> bool {
        self.rule().admits(proof) && !(self.is_of_tables() && proof.scope() == Scope::Files)
    }

    fn link(self, query: &[(&str, &str)]) -> String {
        format!("{}?{}", self.path(), form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
    }
}

/// The template escapes whatever it is given, and nothing else writes HTML.
#[derive(Template)]
#[template(path = "page.html")]
struct Document<'a> {
    page: Page,
    tabs: Vec<Tab>,
    current: Tab,
    authority: &'a str,
    version: &'a str,
}

/// Takes `/` and `/console`, and begins to record for the charts.
pub fn mount(mut router: Router, monitor: &Arc<Monitor>) -> Router {
    let console = Arc::new(Console { monitor: monitor.clone(), history: History::record(&monitor.env) });
    for (path, kind, content) in ASSETS {
        let answer = move |_, _| async move { Response::asset(kind, content) };
        router = mount_read_only(router, path, Rule::User, &console, answer);
    }
    let mount_tab = |router, tab: Tab| {
        mount_read_only(router, tab.path(), tab.rule(), &console, move |it, request| it.show(tab, request))
    };
    Tab::ALL.into_iter().fold(router, mount_tab)
}

impl Console {
    async fn show(self: Arc<Self>, tab: Tab, request: Request) -> Response {
        let (monitor, proof) = (&*self.monitor, request.caller.as_ref().map(|caller| caller.proof.clone()));
        let is_open = |tab: &Tab| proof.as_ref().is_none_or(|proof| tab.is_open_to(proof));
        if !is_open(&tab) {
            return Response::text(StatusCode::FORBIDDEN, "the token is good only for files");
        }
        let mut page = match tab {
            Tab::Overview => pages::overview(monitor, &self.history, is_open(&Tab::Tables)).await,
            Tab::DataNodes => pages::datanodes(monitor).await,
            Tab::Files => pages::files(monitor, &request).await,
            Tab::Damage => pages::damage(monitor, &request).await,
            Tab::Connect => pages::connect(monitor, &request),
            Tab::Tables => pages::tables(monitor, &request).await,
            Tab::Scanners => pages::scanners(monitor, &request).await,
            Tab::Actors => pages::actors(monitor).await,
        };
        let applies = |tab: &Tab| monitor.config.master.is_some() || !tab.is_of_tables();
        let tabs = Vec::from_iter(Tab::ALL.into_iter().filter(applies).filter(is_open));
        let leads_on = |link: &Link| {
            let is_own = link.href == tab.path() || (tab == Tab::Tables && request.query().contains("name="));
            !is_own && tabs.iter().any(|it| link.href.split('?').next() == Some(it.path()))
        };
        page.notices.iter_mut().for_each(|notice| notice.link = notice.link.take().filter(leads_on));
        page.notices.sort_by_key(|notice| std::cmp::Reverse(notice.tone));
        let document =
            Document { page, tabs, current: tab, authority: &request.authority, version: env!("CARGO_PKG_VERSION") };
        match document.render() {
            Ok(html) => Response::page(StatusCode::OK, html),
            Err(error) => Response::text(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}
