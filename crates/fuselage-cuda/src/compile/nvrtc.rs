//! NVRTC, called through a library opened by path. cudarc would search bare names only, and panic on failure.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use fuselage_codegen::{Arch, COMPILE_OPTIONS, TILE_HEADER};

use crate::compile::signals;
use crate::libraries::locate::{self, Library, Wanted};
use crate::{Error, Result, Target, Version};

const WANTED: Wanted = Wanted {
    title: "NVRTC",
    stem: "libnvrtc.so",
    behind: 0,
    wheels: ["nvidia-cuda-nvrtc==13.0.88", "nvidia-cuda-nvrtc-cu12"],
    setting_is_final: true,
};

/// Options that leave the code as it is, each with the first version that knows it.
const HOUSEKEEPING: [(&str, Version); 3] = [
    // Without it, each compile lifts the stack limit of the whole process. Our threads bring their own stacks.
    ("--modify-stack-limit=false", Version { major: 12, minor: 0 }),
    // It leaves out textures and the device's runtime, which saves time.
    ("--minimal", Version { major: 12, minor: 4 }),
    // Without it, NVRTC starts the driver to keep a cache of its own.
    ("--no-cache", Version { major: 12, minor: 9 }),
];

type Program = *mut c_void;
type Texts = *const *const c_char;

/// The pair of functions that give the size and the bytes of one product of a program.
#[derive(Debug)]
struct Getter {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    bytes: unsafe extern "C" fn(Program, *mut c_char) -> c_int,
}

/// NVIDIA's run-time compiler. It needs no driver.
#[derive(Debug)]
pub struct Nvrtc {
    version: Version,
    file: PathBuf,
    builtins: PathBuf,
    archs: Vec<Arch>,
    /// A device that is too new for it, and the architecture whose PTX the driver translates for that device.
    stand_in: Option<(Arch, Arch)>,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    log: Getter,
    ptx: Getter,
    cubin: Getter,
}

/// What NVRTC makes of one source.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// Machine code. There is none for a device that is too new.
    pub cubin: Vec<u8>,
    /// Portable assembly.
    pub ptx: String,
    /// Warnings.
    pub log: String,
}

impl Compiled {
    /// What the driver loads: the cubin, or else the PTX as a C string.
    pub(crate) fn image(&self) -> Vec<u8> {
        if self.cubin.is_empty() { [self.ptx.as_bytes(), &[0]].concat() } else { self.cubin.clone() }
    }
}

impl Nvrtc {
    /// Finds a copy whose code runs on `target`: under `path` if one is given, and else in the usual places. If none
    /// knows the device, the first that is older than the device makes PTX for it.
    pub fn find(path: Option<&Path>, target: Option<Target>) -> Result<Self> {
        let mut older = None;
        let found = locate::find(&WANTED, path, target, |library| {
            let nvrtc = Self::load(&library)?;
            let Some(Target { driver, arch }) = target else { return Ok(nvrtc) };
            let Err(why) = nvrtc.supports(arch) else { return Ok(nvrtc) };
            match nvrtc.archs.iter().copied().filter(|&known| known < arch).max() {
                None => {}
                // A driver refuses PTX that is newer than itself.
                Some(_) if nvrtc.version > driver => {}
                Some(known) => _ = older.get_or_insert(Self { stand_in: Some((arch, known)), ..nvrtc }),
            }
            Err(why)
        });
        found.or_else(|error| older.ok_or(error))
    }

    fn load(library: &Library) -> Result<Self, String> {
        type Fill = unsafe extern "C" fn(*mut c_int) -> c_int;
        // SAFETY: the types are those of nvrtc.h, and each call gets room for all that it writes.
        unsafe {
            let get_version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                library.function("nvrtcVersion")?;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            get_version(&mut major, &mut minor);
            let version = Version { major: major as u32, minor: minor as u32 };
            library.function::<Fill>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut archs = vec![0; count as usize];
            library.function::<Fill>("nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
            let file =
                locate::file_of(get_version as *const c_void).ok_or("the loader does not know its file")?;
            if signals::disarm(get_version as *const c_void).is_none() {
                log::debug!("{} may replace signal handlers while it compiles", file.display());
            }
            let getter = |name: &str| -> Result<Getter, String> {
                Ok(Getter { size: library.function(&format!("{name}Size"))?, bytes: library.function(name)? })
            };
            Ok(Self {
                version,
                builtins: load_builtins(&file, version)?,
                file,
                archs: archs.into_iter().map(|arch| Arch(arch as u32)).collect(),
                stand_in: None,
                create: library.function("nvrtcCreateProgram")?,
                compile: library.function("nvrtcCompileProgram")?,
                destroy: library.function("nvrtcDestroyProgram")?,
                describe: library.function("nvrtcGetErrorString")?,
                log: getter("nvrtcGetProgramLog")?,
                ptx: getter("nvrtcGetPTX")?,
                cubin: getter("nvrtcGetCUBIN")?,
            })
        }
    }

    /// Its version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The library's file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The file of the built-in functions that it loads.
    pub fn builtins(&self) -> &Path {
        &self.builtins
    }

    /// Fails unless it makes machine code for `arch`.
    pub fn supports(&self, arch: Arch) -> Result<(), String> {
        if self.archs.contains(&arch) {
            return Ok(());
        }
        let known: Vec<_> = self.archs.iter().map(Arch::to_string).collect();
        Err(format!("NVRTC {} cannot compile for {arch}, only for {}", self.version, known.join(", ")))
    }

    fn stand_in_for(&self, arch: Arch) -> Option<Arch> {
        self.stand_in.and_then(|(device, known)| (device == arch).then_some(known))
    }

    /// The options of every compile for `arch`.
    pub(crate) fn options(&self, arch: Arch) -> Vec<String> {
        let target = self.stand_in_for(arch).map_or(arch.to_string(), |known| format!("compute_{}", known.0));
        let known = HOUSEKEEPING.iter().filter(|(_, first)| self.version >= *first).map(|(option, _)| option);
        let others = COMPILE_OPTIONS.iter().chain(known).map(ToString::to_string);
        [format!("--gpu-architecture={target}")].into_iter().chain(others).collect()
    }

    /// Compiles `source`, which may include `headers`, given as pairs of a name and a text.
    pub fn compile(
        &self,
        name: &str,
        source: &str,
        headers: &[(String, String)],
        arch: Arch,
    ) -> Result<Compiled> {
        self.supports(self.stand_in_for(arch).unwrap_or(arch)).map_err(Error::Argument)?;
        let file_name = format!("{name}.cu");
        let (_main, main) = c_strings([source, &file_name])?;
        let (_names, names) = c_strings(headers.iter().map(|header| &header.0))?;
        let (_texts, texts) = c_strings(headers.iter().map(|header| &header.1))?;
        let mut options = self.options(arch);
        // Hopper's fastest matrix instructions need a target whose PTX runs on no later architecture.
        if options[0].ends_with("=sm_90") && source.contains(TILE_HEADER) {
            options[0].push('a');
        }
        let (_options, options) = c_strings(options)?;
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the program, each count is its array's, and the program is destroyed once.
        let outcome = unsafe {
            let count = headers.len() as c_int;
            self.check((self.create)(&mut program, main[0], main[1], count, texts.as_ptr(), names.as_ptr()))
                .and_then(|()| {
                    let outcome = self.build(program, &options);
                    (self.destroy)(&mut program);
                    outcome
                })
        };
        outcome.map_err(|why| Error::Compile(format!("NVRTC could not compile the kernel {name}: {why}")))
    }

    /// # Safety
    /// `program` must be live, and `options` must point to C strings.
    unsafe fn build(&self, program: Program, options: &[*const c_char]) -> Result<Compiled, String> {
        let get = |getter: &Getter| {
            let mut size = 0;
            // SAFETY: the program is live, and the buffer has the size that NVRTC asks for.
            unsafe {
                self.check((getter.size)(program, &mut size))?;
                let mut bytes = vec![0u8; size];
                if size > 0 {
                    self.check((getter.bytes)(program, bytes.as_mut_ptr().cast()))?;
                }
                Ok::<_, String>(bytes)
            }
        };
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned();
        // SAFETY: the caller vouches for both.
        let status = unsafe { (self.compile)(program, options.len() as c_int, options.as_ptr()) };
        let log = get(&self.log).map(text).unwrap_or_default();
        self.check(status).map_err(|why| format!("{why}\n{}", log.trim_end()))?;
        Ok(Compiled { cubin: get(&self.cubin)?, ptx: text(get(&self.ptx)?), log })
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC gives a static C string for every number.
        Err(unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy().into_owned())
    }
}

/// NVRTC opens its builtins by bare name at the first compile, which finds a copy that is open already.
fn load_builtins(nvrtc: &Path, version: Version) -> Result<PathBuf, String> {
    let name = format!("libnvrtc-builtins.so.{version}");
    let beside = nvrtc.with_file_name(&name);
    let file = if beside.is_file() { beside } else { PathBuf::from(&name) };
    Library::open(&file).map_err(|_| format!("its builtins, {name}, are missing or damaged"))?;
    Ok(file)
}

/// C strings, and pointers that are valid while those live.
fn c_strings(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(Vec<CString>, Vec<*const c_char>)> {
    let owned: Result<Vec<_>, _> = texts.into_iter().map(|text| CString::new(text.as_ref())).collect();
    let owned = owned.map_err(|_| Error::Compile("a kernel's source or header has a NUL byte".into()))?;
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    Ok((owned, pointers))
}
