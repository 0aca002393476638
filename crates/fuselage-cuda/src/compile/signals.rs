//! Keeps NVRTC away from the process's signal handlers.
//!
//! During each compile its front end takes SIGINT, SIGTERM and SIGXFSZ with `signal`, as the program that it once
//! was. It gives them back with `signal` too, which drops their flags and masks. A host such as a JVM would miss a
//! request to shut down, and later have its handler called without the arguments that it asked for. No option turns
//! this off, so NVRTC's import of that one function is pointed at one that does nothing.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use plt_rs::DynamicLibrary;

extern "C" fn leave_alone(_signal: c_int, _handler: libc::sighandler_t) -> libc::sighandler_t {
    libc::SIG_DFL
}

/// Disarms `signal` for the open library that has `function`. Gives nothing if it found no such import.
pub(crate) fn disarm(function: *const c_void) -> Option<()> {
    // SAFETY: all zeros is a valid `Dl_info`.
    let base = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(function, &mut info) != 0).then_some(info.dli_fbase as usize)?
    };
    let loaded = plt_rs::collect_modules().into_iter().find(|module| module.addr() == base)?;
    let library = DynamicLibrary::initialize(loaded).ok()?;
    let (symbols, names) = (library.symbols()?, library.string_table());
    let import = library.plt_rela()?.entries().iter().find(|import| {
        symbols.resolve_name(import.symbol_index() as usize, names).is_some_and(|name| name == "signal")
    })?;
    let slot = base + import.r_offset as usize;
    // SAFETY: the slot is an aligned pointer in the library's data, to a function of the replacement's type. Its page
    // is left writable, since the loader may still bind other imports there.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let writable =
            libc::mprotect((slot - slot % page) as *mut c_void, page, libc::PROT_READ | libc::PROT_WRITE);
        (writable == 0).then(|| {
            AtomicUsize::from_ptr(slot as *mut usize)
                .store(leave_alone as *const () as usize, Ordering::Release);
        })
    }
}
