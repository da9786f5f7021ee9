//! Removes hidden files when a signal ends the process.
//!
//! A signal is caught only while there is something to remove, and only if it would have ended the process anyway,
//! which it then does. A handler cannot wait for a lock. So the list of files changes only in `uninterrupted`
//! sections, and a signal that comes during one is acted on by the last thread to leave.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

/// Each path, in the form that a handler can use too, and the process that answers for it: `fork` copies the list.
static HIDDEN: Mutex<BTreeMap<PathBuf, (CString, u32)>> = Mutex::new(BTreeMap::new());

/// How many sections are under way, or `ENDING` once no other may start.
static SECTIONS: AtomicUsize = AtomicUsize::new(0);
const ENDING: usize = usize::MAX;

static ALWAYS_WATCHED: AtomicBool = AtomicBool::new(false);

/// A file that is removed when this is dropped, or when a signal ends the process.
pub struct HiddenName(PathBuf);

impl HiddenName {
    /// Takes charge of the file at an absolute path.
    pub fn new(path: &Path) -> HiddenName {
        let for_handler = CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default();
        uninterrupted(|| HIDDEN.lock().insert(path.into(), (for_handler, std::process::id())));
        HiddenName(path.into())
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for HiddenName {
    fn drop(&mut self) {
        // It is gone already if it was renamed.
        _ = fs::remove_file(&self.0);
        uninterrupted(|| HIDDEN.lock().remove(&self.0));
    }
}

/// Catches the signals from now on. A command calls this first, since a driver may put a handler of its own in
/// front, which passes a signal on only to the one that it found.
pub fn watch_signals() {
    uninterrupted(|| ALWAYS_WATCHED.store(true, SeqCst));
}

/// Does some short work, such as renaming several files, before any signal that comes meanwhile ends the process.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _section = Section::enter();
    work()
}

struct Section;

impl Section {
    fn enter() -> Section {
        while SECTIONS.fetch_update(SeqCst, SeqCst, |count| (count != ENDING).then(|| count + 1)).is_err() {
            std::thread::park();
        }
        // The lock keeps this from crossing with another thread's release.
        let _hidden = HIDDEN.lock();
        system::catch_signals();
        Section
    }
}

impl Drop for Section {
    fn drop(&mut self) {
        let hidden = HIDDEN.lock();
        if hidden.is_empty() && SECTIONS.load(SeqCst) == 1 && !ALWAYS_WATCHED.load(SeqCst) {
            system::release_signals();
        }
        drop(hidden);
        SECTIONS.fetch_sub(1, SeqCst);
        system::end_if_signalled();
    }
}

#[cfg(unix)]
mod system {
    use std::sync::atomic::{AtomicI32, AtomicU32};

    use libc::{SIG_DFL, c_int, sighandler_t};

    use super::{ENDING, HIDDEN, SECTIONS, SeqCst};

    const SIGNALS: [c_int; 6] =
        [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGXCPU, libc::SIGXFSZ];

    /// The signal that is to end the process, or 0.
    static PENDING: AtomicI32 = AtomicI32::new(0);
    /// The process that caught the signals. Its forked children have the handler too, but not the files.
    static CATCHER: AtomicU32 = AtomicU32::new(0);

    pub fn catch_signals() {
        CATCHER.store(std::process::id(), SeqCst);
        SIGNALS.into_iter().for_each(|signal| exchange(signal, SIG_DFL, own_handler()));
    }

    pub fn release_signals() {
        SIGNALS.into_iter().for_each(|signal| exchange(signal, own_handler(), SIG_DFL));
    }

    pub fn end_if_signalled() {
        let signal = PENDING.load(SeqCst);
        if signal == 0 || SECTIONS.compare_exchange(0, ENDING, SeqCst, SeqCst).is_err() {
            return;
        }
        // The lock is free, since only sections take it.
        if let Some(hidden) = HIDDEN.try_lock() {
            for (path, _) in hidden.values().filter(|(_, process)| *process == std::process::id()) {
                // SAFETY: the string ends in a zero, and a handler may make this call.
                unsafe { libc::unlink(path.as_ptr()) };
            }
        }
        end_by(signal);
    }

    extern "C" fn on_signal(signal: c_int) {
        // A later handler that calls the one that it found has taken over, and may want the process to go on.
        if handler_of(signal) != own_handler() && handler_of(signal) != SIG_DFL {
            return;
        }
        if CATCHER.load(SeqCst) != std::process::id() {
            end_by(signal);
        }
        PENDING.store(signal, SeqCst);
        end_if_signalled();
    }

    fn end_by(signal: c_int) -> ! {
        // SAFETY: a handler may make these calls. The last is for a container's first process, which outlives `raise`.
        unsafe {
            libc::signal(signal, SIG_DFL);
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    }

    fn own_handler() -> sighandler_t {
        // One copy of the address, since two casts of a function need not be equal.
        static HANDLER: extern "C" fn(c_int) = on_signal;
        HANDLER as sighandler_t
    }

    fn handler_of(signal: c_int) -> sighandler_t {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction
        }
    }

    /// Replaces a signal's handler, if it is `old`.
    fn exchange(signal: c_int, old: sighandler_t, new: sighandler_t) {
        if handler_of(signal) == old {
            // SAFETY: zeros are a valid `sigaction`, and `on_signal` neither allocates nor waits.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                (action.sa_sigaction, action.sa_flags) = (new, libc::SA_RESTART | libc::SA_NODEFER);
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// Windows cannot tell whether Ctrl-C will end the process, so it is caught only after `watch_signals`.
#[cfg(windows)]
mod system {
    use super::{ALWAYS_WATCHED, ENDING, HIDDEN, SECTIONS, SeqCst};

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
    }

    pub fn catch_signals() {
        static CAUGHT: std::sync::Once = std::sync::Once::new();
        if ALWAYS_WATCHED.load(SeqCst) {
            // SAFETY: the handler has the type that Windows calls, and lasts as long as the process.
            CAUGHT.call_once(|| _ = unsafe { SetConsoleCtrlHandler(on_event, 1) });
        }
    }

    pub fn release_signals() {}

    pub fn end_if_signalled() {}

    /// It runs on a thread of its own, so it may wait. Giving 0 lets the process end.
    extern "system" fn on_event(_: u32) -> i32 {
        while SECTIONS.compare_exchange(0, ENDING, SeqCst, SeqCst).is_err() {
            std::thread::yield_now();
        }
        HIDDEN.lock().keys().for_each(|path| _ = std::fs::remove_file(path));
        0
    }
}
