//! `hwtally top`: the keys, and which moment of the recording is on the screen.

use std::{
    io::{self, IsTerminal, Write},
    ops::ControlFlow,
    time::{Duration, Instant},
};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hwtally_model::Sequence;
use hwtally_query::Error;
use hwtally_render::timeline::{Snapshot, sample_after};
use hwtally_render::top::{PAGES, Screen};
use hwtally_store::{Recording, Span};
use nix::sys::{
    signal::{SigSet, Signal},
    signalfd::{SfdFlags, SignalFd},
};
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
};

use super::{
    freshness::{Age, Freshness, LOOK_EVERY},
    source::{Source, positive_seconds},
};
use crate::reading::print;

/// The longest wait for a key, and so for a signal to be noticed; also the least time between two moments.
const TICK: Duration = Duration::from_millis(100);
/// The steps in one jump.
const JUMP: f64 = 60.0;
/// A recording has ended when its newest sample is this old.
const PATIENCE: Duration = Duration::from_secs(7);

#[derive(clap::Args)]
pub struct Top {
    #[command(flatten)]
    source: Source,
    /// The recorded time in each screen
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = positive_seconds)]
    over: f64,
    /// Start at this sample [default: the first of a replay, or else the newest]
    #[arg(long, value_name = "SAMPLE")]
    at: Option<Sequence>,
    /// Show only the events and metrics that match, such as 'dram_*' (repeatable)
    #[arg(long, visible_alias = "metric", value_name = "GLOB")]
    event: Vec<String>,
    /// The page to start on
    #[arg(long, default_value = PAGES[0], ignore_case = true, value_parser = PossibleValuesParser::new(PAGES).map(page_number))]
    page: usize,
    /// Print one page and exit, as happens without a terminal
    #[arg(long)]
    once: bool,
    /// Print the readings of every page as JSON, and exit
    #[arg(long)]
    json: bool,
}

fn page_number(name: String) -> usize {
    PAGES.iter().position(|page| page.eq_ignore_ascii_case(&name)).unwrap_or_default()
}

/// The nearest sample at which an interval ends, as none does at the first.
fn with_an_interval(sample: Sequence, span: Span) -> Sequence {
    sample.max(span.first + 1).min(span.last)
}

impl Top {
    pub fn run(self) -> anyhow::Result<()> {
        let recording = self.source.open()?;
        let span = recording.span().ok_or_else(|| Error::no_samples(&recording))?;
        let is_interactive = !self.once && !self.json && io::stdout().is_terminal();
        let start = match self.at {
            Some(sample) if (span.first..=span.last).contains(&sample) => sample,
            Some(sample) => anyhow::bail!(
                "sample {sample} is not in the recording, which has {}..{}",
                span.first,
                span.last
            ),
            None if is_interactive && self.source.recording.is_some() => {
                sample_after(&recording, span.first, self.over)?
            }
            None => span.last,
        };
        let start = with_an_interval(start, span);
        let snapshot = Snapshot::of_matching(&recording, start, self.over, &self.event)?;
        anyhow::ensure!(
            self.event.is_empty() || !snapshot.panels.is_empty(),
            "no event or metric of the recording matches {}; `hwtally report` lists them",
            self.event.join(" or ")
        );
        if self.json {
            return Ok(print(&snapshot, true, |_, _| Ok(()))?);
        }
        let screen = Screen::new(snapshot, self.page);
        if !is_interactive {
            return Ok(write!(io::stdout(), "{}", screen.text(80, usize::MAX))?);
        }
        let mut freshness = Freshness::of(&recording);
        let mut player = Player {
            age: Some(freshness.look(&recording)),
            freshness,
            recording,
            screen,
            over: self.over,
            patterns: self.event,
            speed: 1.0,
            paused: false,
            at_end: start == span.last,
        };
        // Taken as events, so that the terminal is put back however the program is stopped.
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        signals.thread_block()?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK)?;
        let outcome =
            player.play(&mut ratatui::try_init().context("cannot use the terminal; try --once")?, &signals);
        let restored = ratatui::try_restore().context("cannot restore the terminal; run `reset`");
        outcome.and(restored)
    }
}

/// How the next moment relates to the one on the screen. Only a move onward adds to the screen's history.
#[derive(Clone, Copy, PartialEq)]
enum Move {
    Onward,
    Jump,
}

struct Player {
    recording: Recording,
    freshness: Freshness,
    /// The age of the newest sample; `None` while the recording cannot be read.
    age: Option<Age>,
    screen: Screen,
    over: f64,
    patterns: Vec<String>,
    speed: f64,
    paused: bool,
    /// It has reached the newest sample, and keeps to the newest.
    at_end: bool,
}

impl Player {
    fn play(&mut self, terminal: &mut DefaultTerminal, signals: &SignalFd) -> anyhow::Result<()> {
        let (mut moved, mut looked, mut is_changed) = (Instant::now(), Instant::now(), true);
        while signals.read_signal()?.is_none() {
            if is_changed {
                self.screen.state = self.state();
                terminal.draw(|frame| self.screen.draw(frame.area(), frame.buffer_mut()))?;
            }
            is_changed = event::poll(TICK)?;
            if is_changed
                && let Event::Key(key) = event::read()?
                && self.press(key)?.is_break()
            {
                break;
            }
            let speed = if self.at_end { 1.0 } else { self.speed };
            let played = moved.elapsed().as_secs_f64() * speed;
            let is_due = !self.paused && played >= self.over;
            if is_due && self.at_end || looked.elapsed() >= LOOK_EVERY {
                self.look()?;
                (looked, is_changed) = (Instant::now(), true);
            }
            if is_due {
                self.advance(played)?;
                (moved, is_changed) = (Instant::now(), true);
            } else if self.paused {
                moved = Instant::now();
            }
        }
        Ok(())
    }

    fn state(&self) -> String {
        match self.age.map(|age| age.is_stale(self.recording.header(), PATIENCE)) {
            None => "UNREADABLE".into(),
            _ if self.paused => "paused".into(),
            _ if !self.at_end => format!("replay x{}", self.speed),
            Some(None) => "waiting".into(),
            Some(Some(false)) => "live".into(),
            Some(Some(true)) => "ENDED".into(),
        }
    }

    fn advance(&mut self, seconds: f64) -> anyhow::Result<()> {
        if self.at_end { self.go_to(Sequence::MAX, Move::Onward) } else { self.skip(seconds, Move::Onward) }
    }

    /// Catches up with the recording. One that has been replaced is shown from its newest sample.
    fn look(&mut self) -> anyhow::Result<()> {
        let before = self.recording.id();
        let is_readable = self.recording.refresh().is_ok();
        if self.recording.id() != before {
            (self.freshness, self.at_end) = (Freshness::of(&self.recording), true);
            if let Some(span) = self.recording.span() {
                self.screen.show(
                    Snapshot::of_matching(&self.recording, span.last, self.over, &self.patterns)?,
                    false,
                );
            }
        }
        self.age = is_readable.then(|| self.freshness.look(&self.recording));
        Ok(())
    }

    fn skip(&mut self, seconds: f64, how: Move) -> anyhow::Result<()> {
        if self.age.is_none() {
            return Ok(());
        }
        self.go_to(sample_after(&self.recording, self.screen.snapshot().sample, seconds)?, how)
    }

    /// The screen stays as it is while there is nothing to read.
    fn go_to(&mut self, sample: Sequence, how: Move) -> anyhow::Result<()> {
        let Some(span) = self.recording.span().filter(|_| self.age.is_some()) else { return Ok(()) };
        let sample = with_an_interval(sample, span);
        self.at_end = sample == span.last;
        if sample != self.screen.snapshot().sample {
            self.screen.show(
                Snapshot::of_matching(&self.recording, sample, self.over, &self.patterns)?,
                how == Move::Onward,
            );
        }
        Ok(())
    }

    fn press(&mut self, key: KeyEvent) -> anyhow::Result<ControlFlow<()>> {
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return Ok(ControlFlow::Break(()));
            }
            KeyCode::Char('q') | KeyCode::Esc => return Ok(ControlFlow::Break(())),
            KeyCode::Char(digit @ '1'..='7') => self.screen.turn_to(digit as usize - '1' as usize),
            KeyCode::Tab => self.screen.turn_to(self.screen.page() + 1),
            KeyCode::Left => self.screen.change_panel(-1),
            KeyCode::Right => self.screen.change_panel(1),
            KeyCode::Up => self.screen.scroll(-1),
            KeyCode::Down => self.screen.scroll(1),
            KeyCode::PageUp => self.screen.scroll(-16),
            KeyCode::PageDown => self.screen.scroll(16),
            KeyCode::Char(' ') => self.paused = !self.paused,
            KeyCode::Char('+' | '=') => self.speed = (self.speed * 2.0).min(4096.0),
            KeyCode::Char('-') => self.speed = (self.speed / 2.0).max(0.25),
            KeyCode::Char('.') => {
                self.paused = true;
                self.skip(self.over, Move::Onward)?;
            }
            KeyCode::Char(',') => {
                self.paused = true;
                self.skip(-self.over, Move::Jump)?;
            }
            KeyCode::Char('<') => self.skip(-JUMP * self.over, Move::Jump)?,
            KeyCode::Char('>') => self.skip(JUMP * self.over, Move::Jump)?,
            KeyCode::Home => self.go_to(Sequence(0), Move::Jump)?,
            KeyCode::End => self.go_to(Sequence::MAX, Move::Jump)?,
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }
}
