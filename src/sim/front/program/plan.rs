//! Finding out what to run: the search on `PATH`, scripts, and the default environment.

use core::ops::Range;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Refusal;
use super::elf::Elf;
use super::shown::as_path;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{STACK_LIMIT, outside};

const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// Linux has these limits.
const MOST_SCRIPTS: usize = 5;
const LONGEST_FIRST_LINE: u64 = 255;

/// What the test has asked for. No text has a NUL in it.
pub struct Launch {
    pub arguments: Vec<Vec<u8>>,
    pub environment: Option<Vec<Vec<u8>>>,
    pub directory: Vec<u8>,
}

/// What is the same at each boot.
pub struct Plan {
    /// The first thread's.
    pub name: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    pub environment: Vec<Vec<u8>>,
    pub directory: Vec<u8>,
    pub executable: Elf,
    pub interpreter: Option<Elf>,
    /// The scripts whose first lines have led to the executable.
    scripts: Vec<PathBuf>,
}

/// A name without a slash is looked for in the folders, as a shell would, and then in the usual ones.
fn locate(name: &[u8], folders: &OsStr) -> Result<PathBuf> {
    if name.contains(&b'/') {
        return Ok(as_path(name).canonicalize()?);
    }
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(folders).chain(std::env::split_paths(SEARCH_PATH));
    let found = folders.map(|folder| folder.join(as_path(name))).find(is_executable);
    Ok(found.ok_or(Errno::NOENT)?.canonicalize()?)
}

/// The command in a script's `#!` line. `env` would need `exec`, so its work is done here.
fn command_of_script(path: &Path) -> Option<Vec<Vec<u8>>> {
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(LONGEST_FIRST_LINE).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| b"\n\0".contains(byte)).next()?.trim_ascii();
    let name = line.split(u8::is_ascii_whitespace).next().filter(|it| !it.is_empty())?;
    let rest = line[name.len()..].trim_ascii();
    let for_env = rest.strip_prefix(b"-S").unwrap_or(rest).trim_ascii();
    let words = if name.ends_with(b"/env") && !for_env.is_empty() {
        for_env.split(u8::is_ascii_whitespace).collect()
    } else {
        vec![name, rest]
    };
    Some(words.into_iter().filter(|it| !it.is_empty()).map(Vec::from).collect())
}

/// It has nothing of the test's but the place of its libraries, so that a seed replays anywhere.
fn default_environment() -> Vec<Vec<u8>> {
    let mut all = vec![format!("PATH={SEARCH_PATH}").into_bytes(), b"HOME=/".to_vec()];
    let own = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&own).filter_map(|it| std::path::absolute(it).ok());
    let folders = std::env::join_paths(folders).ok().filter(|it| !it.is_empty());
    all.extend(folders.map(|it| [b"LD_LIBRARY_PATH=", it.as_bytes()].concat()));
    all
}

/// Says what is wrong with an interpreter, or else with the program itself.
fn refusal(interpreter: Option<&Path>, error: Errno) -> Refusal {
    let what = interpreter.map_or("it".into(), |it| format!("its interpreter {}", it.display()));
    let reason = match error.0 {
        libc::ENOENT => "does not exist".into(),
        libc::EACCES => "is no executable file".into(),
        libc::ENOEXEC => "is neither an ELF executable for x86-64 nor a #! script".into(),
        other => format!("cannot be read: {}", std::io::Error::from_raw_os_error(other)),
    };
    Refusal(error, format!("{what} {reason}"))
}

impl Plan {
    pub fn new(launch: Launch) -> core::result::Result<Self, Refusal> {
        outside(|| Self::read(launch))
    }

    fn read(launch: Launch) -> core::result::Result<Self, Refusal> {
        let Launch { mut arguments, environment, directory } = launch;
        let environment = environment.unwrap_or_else(default_environment);
        let name = as_path(&arguments[0]).file_name().unwrap_or_default().as_bytes().into();
        let (mut scripts, mut folders) = (Vec::new(), std::env::var_os("PATH").unwrap_or_default());
        let (executable, interpreter) = loop {
            let refuse = |it| refusal(scripts.first().map(|_| as_path(&arguments[0])), it);
            let path = locate(&arguments[0], &folders).map_err(refuse)?;
            let command = match Elf::open(path.clone()) {
                Err(error @ Errno(libc::ENOEXEC)) => command_of_script(&path).ok_or(error),
                opened => break opened.map_err(refuse)?,
            };
            let command = command.map_err(refuse)?;
            if scripts.len() == MOST_SCRIPTS {
                return Err(Refusal(
                    Errno(libc::ELOOP),
                    "it leads through too many scripts".into(),
                ));
            }
            // The program has a working directory of its own, and so it gets the whole path.
            arguments.splice(..1, command.into_iter().chain([path.as_os_str().as_bytes().into()]));
            scripts.push(path);
            let own = environment.iter().find_map(|it| it.strip_prefix(b"PATH="));
            folders = OsStr::from_bytes(own.unwrap_or(SEARCH_PATH.as_bytes())).into();
        };
        let open = |path: PathBuf| {
            Elf::open(path.clone()).map(|(it, _)| it).map_err(|error| refusal(Some(&path), error))
        };
        let interpreter = interpreter.map(open).transpose()?;
        let size: usize = arguments.iter().chain(&environment).map(|it| it.len() + 9).sum();
        if size > STACK_LIMIT / 4 {
            let reason = "its arguments and environment are too long";
            return Err(Refusal(Errno(libc::E2BIG), reason.into()));
        }
        Ok(Self { name, arguments, environment, directory, executable, interpreter, scripts })
    }

    /// The real files of the executable and of its scripts.
    pub fn own_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.scripts.iter().chain([&self.executable.path])
    }

    pub fn fixed_place(&self) -> Range<usize> {
        if self.executable.is_fixed { self.executable.extent() } else { 0..0 }
    }
}
