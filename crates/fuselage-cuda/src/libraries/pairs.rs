//! The products of two blocks of vectors on tensor cores, and their checksum.

use std::ffi::c_void;
use std::ops::Range;

use cudarc::cublaslt::sys::{cublasComputeType_t as Compute, cudaDataType as Type};
use fuselage_codegen::Pass;

use crate::driver::module::{Function, Module};
use crate::libraries::blas::{Arithmetic, Matmul};
use crate::libraries::gemm::{Array, BlasCall};
use crate::{Gpu, Result, StreamRef, in_parallel};

const CHECKSUM: &str = include_str!("checksum.cu");
const CHECKSUM_THREADS: u32 = 256;
const CHECKSUM_BLOCKS_A_MULTIPROCESSOR: u32 = 8;

/// The type of the vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// f16, with products in f32.
    F16,
    /// i8, with products in i32.
    Int8,
    /// f32, which is not rounded to TF32.
    F32,
}

/// A block of vectors on the device, one after the other.
#[derive(Clone, Debug)]
pub struct Placed {
    /// The address of the first, aligned to 256.
    pub address: u64,
    /// Their numbers among all vectors.
    pub vectors: Range<u64>,
}

/// `left %*% t(right)` for blocks of one size.
pub struct PairProduct {
    matmul: Matmul,
    checksum: Function,
    most_blocks: u32,
}

impl Gpu {
    /// Prepares for blocks of `height` vectors of `fields` cells. Tensor cores want multiples of 16 for both.
    pub fn pair_product(&self, operands: Operands, height: u64, fields: u64) -> Result<PairProduct> {
        let (compute, operands, result, entry) = match operands {
            Operands::F16 => {
                (Compute::CUBLAS_COMPUTE_32F, Type::CUDA_R_16F, Type::CUDA_R_32F, "checksum_float")
            }
            Operands::Int8 => {
                (Compute::CUBLAS_COMPUTE_32I, Type::CUDA_R_8I, Type::CUDA_R_32I, "checksum_int")
            }
            Operands::F32 => {
                (Compute::CUBLAS_COMPUTE_32F, Type::CUDA_R_32F, Type::CUDA_R_32F, "checksum_float")
            }
        };
        // To BLAS each vector is a column. This is the one arrangement that int8 has on tensor cores.
        let block = Array { rows: fields, cols: height, leading: fields, transposed: false, alignment: 256 };
        let c = Array { rows: height, leading: height, ..block };
        let gemm =
            BlasCall { a: Array { transposed: true, ..block }, b: block, c, swapped: true, symmetric: false };
        let matmul = self.blas()?.choose(gemm, Arithmetic { compute, operands, result })?;

        let key = self.toolchain.key_of(CHECKSUM);
        let build = || Module::load(&self.stream, &self.toolchain.image_of(&key, "checksum", CHECKSUM)?);
        let module = match self.registry.get(&key) {
            Some(module) => module,
            None => in_parallel(&[key], |&key| self.registry.get_or_build(key, build))?.remove(0),
        };
        let pass = Pass {
            entry: entry.into(),
            threads: CHECKSUM_THREADS,
            cluster: 1,
            shared_percent: 0,
            shared_bytes: 0,
            starts_early: false,
        };
        let most_blocks = self.info().multiprocessors * CHECKSUM_BLOCKS_A_MULTIPROCESSOR;
        Ok(PairProduct { matmul, checksum: module.function(&pass)?, most_blocks })
    }
}

impl PairProduct {
    /// The size of the workspace that [`launch`](Self::launch) needs.
    pub fn workspace_bytes(&self) -> u64 {
        self.matmul.workspace_bytes
    }

    /// Queues the products, a row for each vector of `left`, and adds their checksum to the u64 at `total`.
    ///
    /// # Safety
    /// Both blocks must have the prepared size and at least one vector, and `products` must have 4 bytes for each
    /// pair of that size. They, the workspace and the total must be aligned to 256, and valid until the work is done.
    pub unsafe fn launch(
        &self,
        stream: StreamRef,
        [left, right]: [&Placed; 2],
        [products, workspace, total]: [u64; 3],
    ) -> Result<()> {
        let [rows, cols] = [left, right].map(|block| block.vectors.end - block.vectors.start);
        let pitch = self.matmul.gemm.c.leading;
        let mut values = [products, pitch, left.vectors.start, rows, right.vectors.start, cols, total];
        let mut parameters = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        // SAFETY: the caller vouches for the memory, and these are the parameters of checksum.cu.
        unsafe {
            self.matmul.launch(stream, [left.address, right.address, products], workspace)?;
            self.checksum.launch(stream, rows.min(self.most_blocks.into()) as u32, false, &mut parameters)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use fuselage_codegen::Arch;

    use crate::Nvrtc;

    #[test]
    fn the_checksum_kernel_compiles_without_warnings() {
        let path = std::env::var_os("FUSELAGE_CUDA_PATH").map(PathBuf::from);
        let Ok(nvrtc) = Nvrtc::find(path.as_deref(), None) else {
            return eprintln!("skipped: there is no NVRTC");
        };
        let compiled = nvrtc.compile("checksum", super::CHECKSUM, &[], Arch(90)).unwrap();
        assert!(compiled.ptx.contains("checksum_int") && compiled.log.is_empty(), "{}", compiled.log);
    }
}
