//! The rules for findings, which are data: the built-in ones, and those that a site or a user adds.

use std::path::{Path, PathBuf};

use hwtally_events::{Formula, read_text};
use serde::{Deserialize, Deserializer, de::Error as _};

const SITE_RULES: &str = "/etc/hwtally/findings.toml";
const RULES_VARIABLE: &str = "HWTALLY_FINDINGS";
const LARGEST_FILE: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum RulesError {
    #[error(transparent)]
    Unreadable(#[from] hwtally_events::Error),
    #[error("the rules for findings in {}, line {line}: {cause:.300}", path.display())]
    Wrong { path: PathBuf, line: usize, cause: String },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub kind: String,
    /// It holds in a phase where this is not 0. Both formulas name metrics.
    #[serde(deserialize_with = "formula")]
    pub when: Formula,
    /// The share of such a phase that it costs.
    #[serde(deserialize_with = "formula")]
    pub stake: Formula,
    pub summary: String,
    pub advice: String,
    #[serde(default = "yes")]
    pub warning: bool,
    /// Kinds that explain the same evidence better.
    #[serde(default)]
    pub unless: Vec<String>,
    /// The profile that counts what it needs. A built-in kind with none is not missed.
    pub profile: Option<String>,
    #[serde(skip)]
    pub is_added: bool,
}

fn yes() -> bool {
    true
}

fn formula<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Formula, D::Error> {
    let formula = Formula::parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    match formula.is_plain() {
        true => Ok(formula),
        false => Err(D::Error::custom(
            "a rule takes metrics, numbers, min and max; define anything else as a metric in a profile",
        )),
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    #[serde(default, rename = "rule")]
    pub(super) rules: Vec<Rule>,
}

impl Rules {
    pub fn builtin() -> Rules {
        toml::from_str(include_str!("../../../../config/findings.toml"))
            .expect("tests read the built-in rules")
    }

    /// The built-in rules, then the site's, then those of the file that `HWTALLY_FINDINGS` names.
    pub fn load() -> Result<Rules, RulesError> {
        Ok(Rules::builtin().with(Rules::added()?))
    }

    /// Those of the site and the user alone.
    pub fn added() -> Result<Rules, RulesError> {
        let site = Some(PathBuf::from(SITE_RULES)).filter(|path| path.exists());
        let own = std::env::var_os(RULES_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        site.into_iter()
            .chain(own)
            .try_fold(Rules { rules: Vec::new() }, |rules, path| rules.with_file(&path))
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        self.rules.iter().any(|rule| rule.kind.eq_ignore_ascii_case(kind))
    }

    pub fn with_file(self, path: &Path) -> Result<Rules, RulesError> {
        let text = read_text(path, LARGEST_FILE)?;
        let added = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            RulesError::Wrong {
                path: path.into(),
                line: before.matches('\n').count() + 1,
                cause: error.message().into(),
            }
        })?;
        Ok(self.with(added))
    }

    /// The `added` rules take the place of all earlier ones of their kinds.
    pub fn with(mut self, added: Rules) -> Rules {
        self.rules.retain(|old| !added.has_kind(&old.kind));
        self.rules.extend(added.rules.into_iter().map(|rule| Rule { is_added: true, ..rule }));
        self
    }
}
