//! Runs two commands at once.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::thread;

use crate::{Result, run};

/// Fails if either does. What `second` prints is held back until both have ended.
pub fn run_both(first: &mut Command, mut second: Command) -> Result {
    let (mut pipe, writer) = io::pipe()?;
    let mut child = second.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    let name = format!("{second:?}");
    // It holds the pipe open.
    drop(second);
    let mut printed = Vec::new();
    let (outcome, read) = thread::scope(|scope| {
        let reader = scope.spawn(|| pipe.read_to_end(&mut printed));
        (run(first), reader.join().expect("reading does not panic"))
    });
    let status = child.wait()?;
    read.and_then(|_| io::stdout().write_all(&printed))?;
    outcome?;
    if status.success() { Ok(()) } else { Err(format!("{name} failed ({status})").into()) }
}
