//! `hwtally serve`: an HTTP endpoint for Prometheus, which needs only the right to read the recording.

mod audience;
mod follower;
mod http;
mod peer;
mod secrets;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, thread};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hwtally_query::By;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Mutex,
};

use self::{audience::Audience, follower::Follower, http::Server, secrets::Token};
use super::source::{Source, positive_seconds};
use crate::{failure::WrongCall, messages::warn};

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    source: Source,
    /// Where to listen; any address but loopback needs a token and TLS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9816")]
    listen: SocketAddr,
    /// Answer whoever sends the bearer token in this file, as well as this host's operators
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Speak HTTPS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Do without TLS, on a network that is already encrypted
    #[arg(long, conflicts_with = "tls_cert")]
    no_tls: bool,
    /// The detail of the totals; metrics are always by socket
    #[arg(long, value_name = "LEVEL", default_value = "socket", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(<By as strum::VariantNames>::VARIANTS).try_map(|name| name.parse::<By>()))]
    by: By,
    /// The time over which metrics and levels are taken; match it to the scrape interval
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = positive_seconds)]
    over: f64,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        self.check_exposure()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(self.serve());
        // A scrape that hangs on a dead disk must not keep the program from ending.
        runtime.shutdown_background();
        outcome
    }

    fn check_exposure(&self) -> Result<(), WrongCall> {
        let needs = match (&self.token_file, &self.tls_cert) {
            _ if self.listen.ip().to_canonical().is_loopback() => return Ok(()),
            (None, None) if !self.no_tls => "--token-file, --tls-cert and --tls-key",
            (None, _) => "--token-file",
            (Some(_), None) if !self.no_tls => {
                "--tls-cert and --tls-key, or the token would cross it in clear"
            }
            (Some(_), _) => return Ok(()),
        };
        Err(WrongCall(format!("--listen {} is open to a network, so it needs {needs}", self.listen)))
    }

    async fn serve(self) -> Result<()> {
        let token = self.token_file.as_deref().map(Token::load).transpose()?;
        let tls =
            self.tls_cert.zip(self.tls_key).map(|(chain, key)| secrets::tls(&chain, &key)).transpose()?;
        let bound = TcpListener::bind(self.listen).await;
        let listener = bound
            .with_context(|| format!("cannot listen on {} (--listen takes another address)", self.listen))?;

        let audience = Audience::default();
        let follower = Follower::new(self.source, self.by, self.over, audience.clone());
        let follower = Arc::new(Mutex::new(follower));
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let scheme = if tls.is_some() { "https" } else { "http" };
        warn(format_args!("serving {scheme}://{}/metrics", listener.local_addr()?));

        let between_scrapes = follower.clone();
        thread::Builder::new().name("follower".to_owned()).spawn(move || {
            loop {
                let wait = between_scrapes.blocking_lock().keep_up();
                thread::sleep(wait);
            }
        })?;
        tokio::select! {
            never = Server { follower, audience, token, tls }.serve(listener) => match never {},
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }
}
