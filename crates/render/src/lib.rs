//! Tables, HTML and exports.

pub mod html;
pub mod lua;
pub mod openmetrics;
pub mod studies;
pub mod top;
