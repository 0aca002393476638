//! Reads the settings of a Java `Options`.

use fuselage::{ErrorKind, Options, Precision};
use jni::Env;

use crate::boundary::{Failure, Result};
use crate::convert::{self, JStrings};

/// The options that are set, as names and values in turn.
pub fn read(env: &mut Env, settings: &JStrings) -> Result<Options> {
    convert::strings(env, settings)?.as_chunks().0.iter().try_fold(
        Options::new(),
        |options, [name, value]| {
            let count = || {
                value
                    .parse::<u64>()
                    .map_err(|_| Failure::new(ErrorKind::Argument, format!("{name} cannot be {value}")))
            };
            Ok(match name.as_str() {
                "device" => options.device(value.parse()?),
                "precision" => {
                    options.precision(if value == "F32" { Precision::F32 } else { Precision::F64 })
                }
                "threads" => options.threads(count()? as usize),
                "memoryLimit" => options.memory_limit(count()?),
                "allowAtomics" => options.allow_atomics(value == "true"),
                "regroup" => options
                    .regroup(value.parse().map_err(|why: String| Failure::new(ErrorKind::Argument, why))?),
                "templates" => options.templates(value),
                "cudaPath" => options.cuda_path(value),
                "cacheDir" => options.cache_dir(value),
                "cacheLimit" => options.cache_limit(count()?),
                _ => unreachable!("{name} is not an option"),
            })
        },
    )
}
