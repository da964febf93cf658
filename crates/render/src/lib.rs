//! Tables, HTML and exports.

pub mod export;
pub mod findings;
pub mod grid;
pub mod html;
pub mod json;
pub mod openmetrics;
pub mod studies;
pub mod terminal;
pub mod timeline;
pub mod top;
