//! Makes a child end when subtap does, even when subtap gets SIGKILL.
//!
//! The child gets a signal of its own choosing, since a postmaster needs SIGQUIT to stop its
//! children and free its System V segment.

use std::io;
use std::process::Command;

use nix::sys::signal::Signal;

/// Keep it for as long as the child runs, on the thread that spawned the child.
pub(crate) struct Lifeline {
    #[cfg(not(target_os = "linux"))]
    _watchdog: watchdog::Watchdog,
}

#[cfg(target_os = "linux")]
impl Lifeline {
    pub(crate) fn prepare(command: &mut Command, signal: Signal) {
        use std::os::unix::process::CommandExt;
        let parent = nix::unistd::getpid();
        let arm = move || {
            nix::sys::prctl::set_pdeathsig(signal)?;
            // The parent may have died before the request was in place.
            if nix::unistd::getppid() == parent { Ok(()) } else { Err(nix::Error::ESRCH.into()) }
        };
        // SAFETY: the closure makes two async-signal-safe system calls and allocates nothing.
        // It runs after the change of user, which would have cleared the request.
        unsafe { command.pre_exec(arm) };
    }

    pub(crate) fn attach(_pid: u32, _signal: Signal) -> io::Result<Self> {
        Ok(Self {})
    }
}

#[cfg(not(target_os = "linux"))]
impl Lifeline {
    pub(crate) fn prepare(_command: &mut Command, _signal: Signal) {}

    pub(crate) fn attach(pid: u32, signal: Signal) -> io::Result<Self> {
        Ok(Self { _watchdog: watchdog::Watchdog::start(pid, signal)? })
    }
}

/// Where the kernel has no parent-death signal, a shell waits for subtap's end of a pipe to close.
#[cfg(any(test, not(target_os = "linux")))]
mod watchdog {
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Stdio};

    use super::{Command, Signal, io};

    pub(super) struct Watchdog(Child);

    impl Watchdog {
        pub(super) fn start(pid: u32, signal: Signal) -> io::Result<Self> {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", r#"read line; kill -"$1" "$2""#, "subtap-watchdog"]);
            shell.args([(signal as i32).to_string(), pid.to_string()]).env_clear();
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            shell.process_group(0).spawn().map(Self)
        }
    }

    impl Drop for Watchdog {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    #[test]
    fn the_watchdog_signals_its_child_when_the_pipe_closes() {
        use std::os::unix::process::ExitStatusExt;
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let _keeps_cat_running = child.stdin.take();
        let mut watchdog = Watchdog::start(child.id(), Signal::SIGTERM).unwrap();
        drop(watchdog.0.stdin.take());
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    }
}
