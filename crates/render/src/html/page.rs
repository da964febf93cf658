//! The shell and the building blocks of a page.

use std::io::{self, Write};

use hwtally_studies::findings::Assessment;

use super::{Chart, escaped};
use crate::{findings, grid::Grid};

/// Forbids every request, so a page cannot come to depend on a network.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A headline figure.
#[derive(Default)]
pub struct Tile {
    pub label: String,
    pub value: String,
    /// Small print under the value.
    pub detail: String,
    /// Why the value may be wrong. The tile is then hatched.
    pub doubt: Option<String>,
    /// The metric, or the event, whose timeline it follows in a zoom.
    pub follows: String,
}

/// One HTML file, built from top to bottom.
pub struct Page {
    title: String,
    body: String,
}

impl Page {
    pub fn new(title: &str, subtitle: &str) -> Page {
        let (title, subtitle) = (escaped(title), escaped(subtitle));
        Page { body: format!("<header><h1>{title}</h1><p>{subtitle}</p></header>\n"), title }
    }

    pub(super) fn markup(&mut self, html: &str) {
        self.body.extend([html, "\n"]);
    }

    /// Something that no reader may miss, such as that the counts are simulated.
    pub fn banner(&mut self, text: &str) {
        self.markup(&format!("<p class=banner>{}</p>", escaped(text)));
    }

    pub fn heading(&mut self, text: &str) {
        self.markup(&format!("<h2>{}</h2>", escaped(text)));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.markup(&format!("<p>{}</p>", escaped(text)));
    }

    pub fn list(&mut self, items: &[String]) {
        self.markup(&format!("<ul>{}</ul>", wrapped("li", items)));
    }

    pub(super) fn findings(&mut self, assessment: &Assessment) {
        let sentences = Vec::from_iter(findings::sentences(assessment).into_iter().map(|note| note.text));
        if !sentences.is_empty() {
            self.markup(&format!(
                "<ul class=findings aria-label=Findings>{}</ul>",
                wrapped("li", &sentences)
            ));
        }
    }

    pub fn tiles(&mut self, tiles: &[Tile]) {
        self.markup("<div class=tiles>");
        for Tile { label, value, detail, doubt, follows } in tiles {
            let class = if doubt.is_some() { "tile doubtful" } else { "tile" };
            let length = value.chars().count().max(1);
            let [label, value, detail, doubt, follows] =
                [label, value, detail, doubt.as_deref().unwrap_or_default(), follows].map(escaped);
            self.markup(&format!(
                "<div class='{class}' data-follows='{follows}'><span>{label}</span><b style=--length:{length}>{value}</b><small>{detail}</small><em>{doubt}</em></div>"
            ));
        }
        self.markup("</div>");
    }

    /// A column whose title starts with `>` holds figures, and is set flush right.
    pub fn table(&mut self, titles: &[&str], rows: &[Vec<String>]) {
        let row = |tag: &str, cells: &mut dyn Iterator<Item = &str>| -> String {
            let cell = |(text, title): (&str, &&str)| {
                let class = if title.starts_with('>') { " class=figure" } else { "" };
                format!("<{tag}{class}>{}</{tag}>", escaped(text))
            };
            format!("<tr>{}</tr>\n", cells.zip(titles).map(cell).collect::<String>())
        };
        let head = row("th", &mut titles.iter().map(|title| title.trim_start_matches('>')));
        let body: String =
            rows.iter().map(|cells| row("td", &mut cells.iter().map(String::as_str))).collect();
        self.markup(&format!(
            "<div class=table><table><thead>{head}</thead><tbody>{body}</tbody></table></div>"
        ));
    }

    pub fn grid(&mut self, Grid { title, mut headings, text_columns, rows }: Grid) {
        headings.iter_mut().skip(text_columns).for_each(|heading| heading.insert(0, '>'));
        if title != self.title {
            self.heading(title);
        }
        self.table(&Vec::from_iter(headings.iter().map(String::as_str)), &rows);
    }

    /// Puts what `fill` adds behind a line that opens it.
    pub fn folded(&mut self, summary: &str, fill: impl FnOnce(&mut Page)) {
        self.markup(&format!("<details><summary>{}</summary>", escaped(summary)));
        fill(self);
        self.markup("</details>");
    }

    pub fn figure(&mut self, caption: &str, chart: &Chart) {
        self.markup(&format!(
            "<figure><figcaption>{}</figcaption>{}</figure>",
            escaped(caption),
            chart.markup()
        ));
    }

    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let (Page { title, body }, style) = (self, include_str!("page.css"));
        write!(
            out,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
             <meta name=viewport content='width=device-width, initial-scale=1'>\n\
             <title>{title}</title>\n<style>\n{style}</style>\n<main>\n{body}</main>\n</html>\n"
        )?;
        out.flush()
    }
}

fn wrapped(tag: &str, items: &[String]) -> String {
    items.iter().map(|item| format!("<{tag}>{}</{tag}>", escaped(item))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::html::{AxisScale, Ink};

    #[test]
    fn text_stays_text_in_every_block() {
        let text = "</script><x a='\x1b[2J\">";
        let mut chart =
            Chart::new(AxisScale::linear(text, [0.0, 1.0]), AxisScale::categories(text, vec![text.into()]));
        chart.dot((0.5, 0.0), Ink::Blue, text);
        chart.bar(0.0..1.0, 0.0..0.2, Ink::Grey, text);
        chart.level(0.0, text);
        chart.key(Ink::Blue, text);
        let mut page = Page::new(text, text);
        page.banner(text);
        page.heading(text);
        page.folded(text, |page| page.paragraph(text));
        page.list(&[text.into()]);
        page.tiles(&[Tile {
            label: text.into(),
            value: text.into(),
            detail: text.into(),
            doubt: Some(text.into()),
            follows: text.into(),
        }]);
        page.table(&[text], &[vec![text.into()]]);
        page.figure(text, &chart);
        let mut bytes = Vec::new();
        page.write(&mut bytes).unwrap();
        let html = String::from_utf8(bytes).unwrap();
        assert!(!html.contains("</script") && !html.contains("<x") && !html.contains('\x1b'));
        assert_eq!(html.matches("&lt;/script&gt;").count(), 23);
    }
}
