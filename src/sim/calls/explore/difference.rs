//! Showing where two runs of one seed part.

use super::child::Purpose;
use super::pool::Pool;
use crate::sched::sys::Result;
use crate::sim::kernel::Settings;

/// How often to try for two traces that differ.
const TRIES: usize = 4;
const LINES_BEFORE: usize = 5;
/// A longer line is cut down to its start and the part that differs.
const START: usize = 100;
const AROUND: usize = 40;

pub(super) fn explain(pool: &mut Pool, settings: &Settings) -> Result<String> {
    let mut trace = || -> Result<String> {
        let text = pool.run(settings.clone(), Purpose::Comparison)?.text;
        Ok(String::from_utf8_lossy(&text).into_owned())
    };
    let first = trace()?;
    for _ in 0..TRIES {
        if let Some(text) = first_difference(&first, &trace()?) {
            return Ok(text);
        }
    }
    Ok("Further runs did not differ again.\n".into())
}

/// The start of the line, and what it has around the character at `place`.
fn excerpt(line: &str, place: usize) -> String {
    let part = |from: usize, to: usize| String::from_iter(line.chars().take(to).skip(from));
    let end = (place + AROUND).max(START);
    let more = if line.chars().nth(end).is_some() { "..." } else { "" };
    match place.saturating_sub(AROUND) {
        ..=START => format!("{}{more}", part(0, end)),
        from => format!("{}...{}{more}", part(0, START), part(from, end)),
    }
}

/// Shows where two traces part, after the few lines that lead there.
fn first_difference(one: &str, other: &str) -> Option<String> {
    let same = one.lines().zip(other.lines()).take_while(|(a, b)| a == b).count();
    let [a, b] = [one, other].map(|it| it.lines().nth(same).unwrap_or("(the end of the run)"));
    let place = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let mut text = format!("The first difference is at event {}:\n", same + 1);
    for line in one.lines().take(same).skip(same.saturating_sub(LINES_BEFORE)) {
        text += &format!("  {}\n", excerpt(line, 0));
    }
    (a != b).then(|| format!("{text}- {}\n+ {}\n", excerpt(a, place), excerpt(b, place)))
}
