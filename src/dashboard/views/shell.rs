//! The page around the views.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Map, json};

use super::parts::sentence;
use crate::dashboard::route::Route;
use crate::report::plot::{head, patterns};

/// A hull, on a level line.
const EMBLEM: &str = "M2 9h20M5 9c0 5 3 8 7 8s7-3 7-8M12 17v5M12 2v7";

pub fn shell(tabs: &[(&str, Route)], can_replay: bool, scripts: &[&str], token: &str, nonce: &str) -> Markup {
    // An `import` would not carry the token by itself.
    let imports =
        scripts.iter().map(|name| (format!("./script/{name}"), format!("./script/{name}?token={token}").into()));
    let icon = format!(
        "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'>\
         <path d='{EMBLEM}' fill='none' stroke='steelblue' stroke-width='2.4' stroke-linecap='round'/></svg>"
    );
    html! {
        (DOCTYPE)
        html lang="en" {
            (head("Evenkeel"))
            link rel="icon" href=(icon);
            link rel="stylesheet" href={ "style.css?token=" (token) };
            script type="importmap" nonce=(nonce) { (PreEscaped(json!({ "imports": Map::from_iter(imports) }).to_string())) }
            script type="module" src={ "script/main.js?token=" (token) } {}
            body {
                header {
                    .masthead {
                        a.brand href=(Route::Home) {
                            svg viewBox="0 0 24 24" aria-hidden="true" { path d=(EMBLEM) {} }
                            span { "Evenkeel" }
                        }
                        nav aria-label="Views" { @for (name, route) in tabs { a href=(route) { (name) } } }
                        @if can_replay { button data-action="replay" { "Run again" } }
                        button #pause aria-pressed="false" { "Pause" }
                    }
                }
                svg.definitions aria-hidden="true" { (patterns()) }
                main {
                    p #trouble .notice.bad role="alert" hidden {}
                    p #refusal .notice.bad role="alert" hidden {}
                    #view tabindex="-1" { noscript { "This page needs JavaScript." } }
                }
            }
        }
    }
}

/// Tells the page's script where it is, and how many milliseconds apart it is worth looking.
pub fn framed(route: Option<Route>, view: &Markup) -> Markup {
    let every = if matches!(route, Some(Route::Ring | Route::Policies)) { 200 } else { 500 };
    html! { div data-route=[route] data-every=(every) { (view) } }
}

pub fn refusal(why: &str) -> Markup {
    html! {
        h1.title { "Nothing here" }
        section.card.empty { p { (sentence(why)) } p { a href=(Route::Home) { "Back to the start" } } }
    }
}
