//! The simulated device, as the analysis of sparse patterns sees a GPU.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use fuselage_codegen::{Arch, Generator, Kernel, Module, Sequence, Unsigned};
use fuselage_cuda::sparse::{Machine, Owner};
use fuselage_runtime::{Error, Result};

use super::MULTIPROCESSORS;
use super::build::{Workshop, device_program};
use super::device::Device;

const CAPACITY: u64 = 1 << 30;

/// Every module that an analysis runs.
pub const MODULES: [Module; 7] = [
    Module::Patterns,
    Module::Formats,
    Module::ProductPattern,
    Module::Sort(Unsigned::U32),
    Module::Sort(Unsigned::U64),
    Module::Scan(Unsigned::U32),
    Module::Scan(Unsigned::U64),
];

/// A running device with those modules. Memory is freed as soon as it is dropped, so a later use of it is a fault.
pub struct Simulator {
    device: RefCell<Device>,
    workshop: Workshop,
    kernels: HashMap<Module, Kernel>,
    dropped: (Sender<u64>, Receiver<u64>),
    descending: Cell<bool>,
}

struct Allocation(u64, Sender<u64>);

impl Drop for Allocation {
    fn drop(&mut self) {
        // This fails only if the device is gone, and its memory with it.
        let _ = self.1.send(self.0);
    }
}

fn reported<T>(outcome: crate::Result<T>) -> Result<T> {
    outcome.map_err(|why| Error::Device(why.to_string()))
}

impl Simulator {
    /// Starts a device. Builds are kept under `root`.
    pub fn start(arch: Arch, root: &Path) -> crate::Result<Self> {
        let (generator, mut kernels) = (Generator::new(None)?, HashMap::new());
        for module in MODULES {
            kernels.insert(module, generator.module(module, arch)?);
        }
        let sources = Vec::from_iter(kernels.values().map(|kernel| (&*kernel.source, &*kernel.passes)));
        let workshop = Workshop::build(root, generator.headers(), &sources)?;
        let device = RefCell::new(Device::start(&device_program(root)?, arch)?);
        Ok(Self { device, workshop, kernels, dropped: channel(), descending: Cell::new(false) })
    }

    fn device(&self) -> Result<RefMut<'_, Device>> {
        let mut device = self.device.borrow_mut();
        reported(self.dropped.1.try_iter().try_for_each(|address| device.free(address))).map(|()| device)
    }
}

impl Machine for Simulator {
    fn max_blocks(&self) -> u64 {
        3
    }

    fn capacity(&self) -> u64 {
        CAPACITY
    }

    fn allocate(&self, bytes: u64) -> Result<(u64, Owner)> {
        if bytes > CAPACITY {
            return Err(Error::OutOfMemory(format!("cannot allocate {bytes} bytes")));
        }
        let address = reported(self.device()?.allocate(bytes as usize))?;
        Ok((address, Arc::new(Allocation(address, self.dropped.0.clone()))))
    }

    unsafe fn run(&self, module: Module, work: &dyn Fn(&mut Sequence)) -> Result<()> {
        let kernel = &self.kernels[&module];
        let sequence = |scratch| {
            let mut sequence = Sequence::new(kernel, MULTIPROCESSORS, scratch);
            work(&mut sequence);
            sequence
        };
        let descending = self.descending.replace(!self.descending.get());
        reported(self.device()?.run_sequence(&self.workshop, kernel, descending, sequence))
    }

    unsafe fn clear(&self, address: u64, bytes: u64) -> Result<()> {
        reported(self.device()?.write(address, &vec![0; bytes as usize]))
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        reported(self.device()?.read(address, bytes.len())).map(|read| bytes.copy_from_slice(&read))
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        reported(self.device()?.write(address, bytes))
    }
}
