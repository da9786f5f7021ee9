//! The `fusewire` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    // Without a desktop session, Mesa's layer for choosing a display's GPU prints an error as Vulkan starts.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread exists yet to read the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    fusewire_cli::run(std::env::args_os().collect()).into()
}
