//! The client of the simulated device, `host/device.cpp`. A fault ends that process and not the tests.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use fuselage_codegen::{Arch, Kernel, Pass, Sequence};

use super::build::{Workshop, symbol};
use crate::Result;
use crate::hardware::Hardware;

/// Fibres hide their stacks from the sanitizer. Wide red zones catch a read that is a whole row out of bounds.
const SANITIZER_OPTIONS: &str = "detect_leaks=0:detect_stack_use_after_return=0:redzone=2048:\
                                 quarantine_size_mb=16:print_legend=0:malloc_context_size=0";
/// The processor time after which a device is taken to loop for ever.
const CPU_SECONDS: u32 = 120;
const REPORT_LINES: usize = 14;

#[derive(Clone, Copy)]
enum Request {
    Allocate,
    Free,
    Write,
    Read,
    Launch,
}

/// A running device.
pub struct Device {
    process: Child,
    requests: ChildStdin,
    replies: ChildStdout,
    log: File,
    hardware: Hardware,
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&words(&[bytes.len() as u64]), bytes].concat()
}

impl Device {
    /// Starts the device's program, with the limits of an architecture.
    pub fn start(program: &Path, arch: Arch) -> Result<Self> {
        let log = tempfile::tempfile()?;
        let mut process = Command::new("sh")
            .args(["-c", &format!("ulimit -t {CPU_SECONDS}; exec \"$0\"")])
            .arg(program)
            .env("ASAN_OPTIONS", SANITIZER_OPTIONS)
            .env("UBSAN_OPTIONS", "print_stacktrace=1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).expect("pipes");
        Ok(Self { process, requests, replies, log, hardware: Hardware::of(arch) })
    }

    fn ask(&mut self, request: Request, parts: &[&[u8]], reply: &mut [u8]) -> Result {
        let mut talk = || -> io::Result<()> {
            self.requests.write_all(&words(&[request as u64]))?;
            parts.iter().try_for_each(|part| self.requests.write_all(part))?;
            self.replies.read_exact(reply)
        };
        if talk().is_ok() {
            return Ok(());
        }
        let status = self.process.wait()?;
        self.log.rewind()?;
        let log = io::read_to_string(&self.log)?;
        let lines: Vec<&str> =
            log.lines().filter(|line| line.contains(char::is_alphabetic)).take(REPORT_LINES).collect();
        Err(format!("{}\nthe device ended with {status}", lines.join("\n")).into())
    }

    /// The address of exactly so many poisoned bytes, aligned to 16.
    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        let mut address = [0; 8];
        self.ask(Request::Allocate, &[&words(&[bytes as u64])], &mut address)?;
        Ok(u64::from_ne_bytes(address))
    }

    /// Frees an allocation.
    pub fn free(&mut self, address: u64) -> Result {
        self.ask(Request::Free, &[&words(&[address])], &mut [])
    }

    /// Copies bytes to the device.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        self.ask(Request::Write, &[&words(&[address, bytes.len() as u64]), bytes], &mut [])
    }

    /// Copies bytes from the device.
    pub fn read(&mut self, address: u64, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.ask(Request::Read, &[&words(&[address, count as u64])], &mut bytes)?;
        Ok(bytes)
    }

    /// Runs the launches that `sequence` gives for the address of its scratch memory.
    pub fn run_sequence(
        &mut self,
        workshop: &Workshop,
        kernel: &Kernel,
        descending: bool,
        sequence: impl Fn(u64) -> Sequence,
    ) -> Result {
        let scratch = self.allocate(sequence(0).scratch_bytes as usize)?;
        let Sequence { dispatches, refusal, library, .. } = sequence(scratch);
        assert!(library.is_none(), "the simulated device has no cuSOLVER; make the case `large`");
        refusal.map_or(Ok(()), Err)?;
        for dispatch in dispatches {
            let pass = kernel.passes.iter().find(|pass| pass.entry == dispatch.entry);
            let pass = pass.ok_or_else(|| format!("the kernel has no entry point {}", dispatch.entry))?;
            self.launch(workshop, (&kernel.source, pass), dispatch.blocks, descending, &dispatch.parameters)
                .map_err(|why| {
                    format!("{why}\n  in {dispatch:?}, {}", workshop.file(&kernel.source, "cu").display())
                })?;
        }
        self.free(scratch)
    }

    /// Runs one pass of the kernel with this source. Blocks take turns to run their threads in descending
    /// order, and `descending` is the order of the first.
    pub fn launch(
        &mut self,
        workshop: &Workshop,
        (source, pass): (&str, &Pass),
        blocks: u32,
        descending: bool,
        parameters: &[u64],
    ) -> Result {
        let library = counted(workshop.library(source)?.as_os_str().as_encoded_bytes());
        let symbol = counted(symbol(source, pass).as_bytes());
        let sizes = [
            blocks,
            pass.threads,
            pass.cluster,
            pass.shared_bytes,
            descending.into(),
            self.hardware.shared_bytes as u32,
            self.hardware.cluster as u32,
            parameters.len() as u32,
        ];
        let parts = [&library[..], &symbol, &words(&sizes.map(u64::from)), &words(parameters)];
        self.ask(Request::Launch, &parts, &mut [0; 8])
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // Both fail only if the process has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
