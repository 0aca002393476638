//! Launches the sequences of routines.

use std::ffi::c_void;
use std::sync::Arc;

use fuselage_codegen::{Kernel, Sequence};
use smallvec::SmallVec;

use crate::driver::module::{Function, Module};
use crate::libraries::factors::LibraryRoutine;
use crate::{Error, Result, StreamRef};

/// The entry points of a loaded kernel, by name, and the library routine that its sequences call.
pub(crate) struct EntryPoints(Vec<(String, Function)>, Option<LibraryRoutine>);

/// The sequence, unless it cannot do its work.
pub(crate) fn accepted(mut sequence: Sequence) -> Result<Sequence> {
    sequence.refusal.take().map_or(Ok(sequence), |why| Err(Error::Argument(why)))
}

impl EntryPoints {
    pub fn new(kernel: &Kernel, module: &Arc<Module>) -> Result<Self> {
        let functions = kernel.passes.iter().map(|pass| Ok((pass.entry.clone(), module.function(pass)?)));
        functions.collect::<Result<_>>().map(|functions| Self(functions, None))
    }

    pub fn with_library(self, library: Option<LibraryRoutine>) -> Self {
        Self(self.0, library)
    }

    /// The sequence, with the scratch memory of its library call too, and the address of that.
    pub fn complete(&self, sequence: Sequence) -> Result<(Sequence, u64)> {
        let mut sequence = accepted(sequence)?;
        let workspace = self.1.as_ref().map_or(0, |library| sequence.reserve(library.workspace_bytes()));
        Ok((sequence, workspace))
    }

    /// # Safety
    /// The sequence must be one for this kernel, and all memory that it names must be valid until the work is done.
    pub unsafe fn launch(&self, stream: StreamRef, sequence: Sequence) -> Result<()> {
        let (Sequence { dispatches, library, .. }, workspace) = self.complete(sequence)?;
        for (position, mut dispatch) in dispatches.into_iter().enumerate() {
            if let Some(((_, call), routine)) =
                library.filter(|&(next, _)| next == position).zip(self.1.as_ref())
            {
                // SAFETY: the caller vouches for the memory, and the workspace is a part of it.
                unsafe { routine.launch(stream, call, workspace) }?;
            }
            let absent = || Error::Compile(format!("the kernel has no entry point {}", dispatch.entry));
            let (_, function) =
                self.0.iter().find(|(entry, _)| entry == dispatch.entry).ok_or_else(absent)?;
            let mut pointers: SmallVec<[*mut c_void; 32]> =
                dispatch.parameters.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
            // SAFETY: the caller vouches for the memory, and the generator writes a sequence to fit its templates.
            unsafe { function.launch(stream, dispatch.blocks, false, &mut pointers) }?;
        }
        Ok(())
    }
}
