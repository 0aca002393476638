//! Finds NVIDIA's libraries in toolkits, pip wheels and conda environments, which the loader does not search.

use std::env;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use fuselage_codegen::Arch;

use crate::{Error, Result, Target};

/// The major versions of CUDA whose libraries are used, in order of preference.
const MAJORS: [u32; 2] = [13, 12];
/// CUDA 13 dropped the GPUs before this one: Maxwell, Pascal and Volta.
const MIN_ARCH_OF_CUDA_13: Arch = Arch(75);

/// The library folders of a toolkit or a conda environment, and of the folders that pip fills.
const LAYOUTS: [&str; 15] = [
    "",
    "lib64",
    "lib",
    "targets/x86_64-linux/lib",
    "targets/sbsa-linux/lib",
    "nvidia/cu13/lib",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cublas/lib",
    "nvidia/cusolver/lib",
    "cu13/lib",
    "cuda_nvrtc/lib",
    "cublas/lib",
    "cusolver/lib",
    "../../cublas/lib",
    "../../cusolver/lib",
];

/// A library to look for.
pub(crate) struct Wanted {
    /// Its name in messages.
    pub title: &'static str,
    /// Its file name, up to the major version.
    pub stem: &'static str,
    /// How far the version in its file name is behind CUDA's major version.
    pub behind: u32,
    /// The pip requirements that install it for CUDA 13 and for CUDA 12.
    pub wheels: [&'static str; 2],
    /// Whether a caller's setting is the only place to look.
    pub setting_is_final: bool,
}

impl Wanted {
    fn file_name(&self, major: u32) -> String {
        format!("{}.{}", self.stem, major - self.behind)
    }
}

/// An open library. It is never closed, since these libraries start threads and register exit handlers.
pub(crate) struct Library(&'static libloading::Library);

impl Library {
    pub fn open(file: &Path) -> Result<Self, String> {
        // SAFETY: opening a library runs its initialisers, which nothing here can check. We trust a file with the name
        // of one of NVIDIA's libraries to be that library, as the system's loader does. The folders searched are the
        // user's own: those of the settings, the toolkit, the loader's path and the Python environment.
        match unsafe { libloading::Library::new(file) } {
            Ok(library) => Ok(Self(Box::leak(Box::new(library)))),
            Err(error) => {
                Err(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
            }
        }
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function `name`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library stays open.
        unsafe { self.0.get::<F>(name) }
            .map(|symbol| *symbol)
            .map_err(|_| format!("it has no function {name}"))
    }
}

/// The file that the code at `address` was loaded from.
pub(crate) fn file_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its name is null or a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Why libraries of this major version of CUDA cannot run on `target`, if they cannot.
fn mismatch(major: u32, target: Option<Target>) -> Option<String> {
    let Target { driver, arch } = target?;
    if major > driver.major {
        return Some(format!("it is for CUDA {major}, which is newer than the driver (CUDA {driver})"));
    }
    (major >= 13 && arch < MIN_ARCH_OF_CUDA_13)
        .then(|| format!("it is for CUDA {major}, which does not support {arch}"))
}

/// The first copy of a library that runs on `target` and that `accept` takes. `setting` is a list like `PATH`.
pub(crate) fn find<T>(
    wanted: &Wanted,
    setting: Option<&Path>,
    target: Option<Target>,
    mut accept: impl FnMut(Library) -> Result<T, String>,
) -> Result<T> {
    let only = setting.filter(|_| wanted.setting_is_final);
    let given = setting.into_iter().flat_map(env::split_paths).filter(|root| !root.as_os_str().is_empty());
    let given = given.flat_map(|root| files_under(&root, wanted));
    let usual = only.is_none().then(|| usual_files(wanted)).into_iter().flatten();
    let mut refusal = None;
    for (file, major) in given.chain(usual) {
        let on_loader_path = file.parent() == Some(Path::new(""));
        let outcome = match mismatch(major, target) {
            Some(why) => {
                if on_loader_path && Library::open(&file).is_err() {
                    continue;
                }
                Err(why)
            }
            None => match Library::open(&file) {
                Err(_) if on_loader_path => continue,
                opened => opened.and_then(&mut accept),
            },
        };
        match outcome {
            Ok(found) => return Ok(found),
            Err(why) => {
                refusal.get_or_insert(format!("{} at {} cannot be used: {why}", wanted.title, file.display()))
            }
        };
    }
    let places = match only {
        Some(setting) => {
            format!("{}, which FUSELAGE_CUDA_PATH or the library path option names", setting.display())
        }
        None => "a CUDA toolkit, a pip or conda environment, or the loader's path".into(),
    };
    let wheel = wanted.wheels[usize::from(mismatch(MAJORS[0], target).is_some())];
    let unset = if only.is_some() { " and unset FUSELAGE_CUDA_PATH" } else { "" };
    Err(Error::Missing {
        problem: refusal
            .unwrap_or_else(|| format!("{} ({}) was not found in {places}", wanted.title, wanted.stem)),
        remedy: format!(
            "run `pip install {wheel}`{unset}, or set FUSELAGE_CUDA_PATH to a folder that has it"
        ),
    })
}

/// The candidates when no setting decides. Python is started only if all the others fail.
fn usual_files(wanted: &Wanted) -> impl Iterator<Item = (PathBuf, u32)> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let roots = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].map(variable).into_iter().flatten();
    let roots =
        roots.chain(["/usr/local/cuda".into()]).chain(variable("HOME").map(|home| home.join(".local")));
    let on_loader_path = MAJORS.map(|major| (PathBuf::from(wanted.file_name(major)), major));
    let of_python = std::iter::once_with(|| PYTHON_FOLDERS.iter()).flatten();
    (roots.flat_map(move |root| files_under(&root, wanted)))
        .chain(on_loader_path)
        .chain(of_python.flat_map(move |root| files_under(root, wanted)))
}

/// The folders from which the `python3` on `PATH` imports.
static PYTHON_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut python = Command::new("python3");
    python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null());
    let listing = python.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing)
        .lines()
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .collect()
});

/// The copies of a library under one root, with their major versions.
fn files_under(root: &Path, wanted: &Wanted) -> Vec<(PathBuf, u32)> {
    let Ok(mut root) = std::path::absolute(root) else { return Vec::new() };
    if root.is_file() {
        root.pop();
    }
    let pythons = root.join("lib").read_dir().into_iter().flatten().flatten();
    let mut sites: Vec<_> = (pythons.filter(|entry| entry.file_name().as_bytes().starts_with(b"python3")))
        .map(|entry| entry.path().join("site-packages"))
        .collect();
    sites.sort();
    sites.insert(0, root);
    let folders: Vec<_> = sites.iter().flat_map(|site| LAYOUTS.map(|layout| site.join(layout))).collect();
    (MAJORS.into_iter())
        .flat_map(|major| folders.iter().map(move |folder| (folder.join(wanted.file_name(major)), major)))
        .filter(|(file, _)| file.is_file())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Version;

    const WANTED: Wanted = Wanted {
        title: "NVRTC",
        stem: "libnvrtc.so",
        behind: 0,
        wheels: ["new-wheel", "old-wheel"],
        setting_is_final: true,
    };

    fn root_with(file: &str) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "not a library").unwrap();
        root
    }

    fn target(major: u32, arch: u32) -> Option<Target> {
        Some(Target { driver: Version { major, minor: 4 }, arch: Arch(arch) })
    }

    fn message(root: &Path, target: Option<Target>) -> String {
        find(&WANTED, Some(root), target, |_| Ok(())).unwrap_err().to_string()
    }

    #[test]
    fn toolkit_wheel_and_conda_layouts_are_searched() {
        for file in [
            "libnvrtc.so.13",
            "lib64/libnvrtc.so.12",
            "lib/libnvrtc.so.13",
            "nvidia/cu13/lib/libnvrtc.so.13",
            "lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        ] {
            let root = root_with(file);
            assert_eq!(files_under(root.path(), &WANTED)[0].0, root.path().join(file));
        }
    }

    #[test]
    fn a_missing_library_names_the_folder_and_the_remedy() {
        let root = root_with("other");
        let message = message(root.path(), None);
        assert!(
            message.contains(root.path().to_str().unwrap()) && message.contains("pip install new-wheel"),
            "{message}"
        );
    }

    #[test]
    fn a_library_newer_than_the_driver_names_the_older_wheel() {
        let message = message(root_with("libnvrtc.so.13").path(), target(12, 90));
        assert!(
            message.contains("newer than the driver (CUDA 12.4)") && message.contains("old-wheel"),
            "{message}"
        );
    }

    #[test]
    fn pascal_and_volta_get_cuda_12_under_a_cuda_13_driver() {
        // The C library stands in for a copy that opens.
        let (root, libc) = (root_with("libnvrtc.so.13"), file_of(libc::getpid as *const c_void).unwrap());
        for arch in [60, 61, 70] {
            let message = message(root.path(), target(13, arch));
            assert!(
                message.contains(&format!("not support sm_{arch}")) && message.contains("old-wheel"),
                "{message}"
            );
        }
        assert!(message(root.path(), target(13, 75)).contains("new-wheel"));

        let (new, old) = (root.path().join("libnvrtc.so.13"), root.path().join("libnvrtc.so.12"));
        std::fs::remove_file(&new).unwrap();
        std::os::unix::fs::symlink(&libc, new).unwrap();
        let opens = |arch| find(&WANTED, Some(root.path()), target(13, arch), |_| Ok(())).is_ok();
        assert!(opens(75) && !opens(70));
        std::os::unix::fs::symlink(&libc, old).unwrap();
        assert!(opens(70));
    }

    #[test]
    fn a_damaged_library_is_an_error() {
        assert!(message(root_with("libnvrtc.so.13").path(), None).contains("cannot be used"));
    }
}
