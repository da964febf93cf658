//! A job of ClusterCockpit's archive: a folder with `meta.json`, and `data.json` or `data.json.gz`.

mod import;

pub use import::{Import, ImportError};
