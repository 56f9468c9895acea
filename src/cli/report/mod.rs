//! What the pages of `--report` share. Each is one file that needs no other, no script and no network.

mod axes;
pub mod load;
pub mod power;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn page(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "wattplan: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) }
        }
    }
}
