//! Socket messages and a blocking client.
