//! The sort and the scan on raw arrays, on the simulated device. The suite's routines run the same kernels on a GPU.

use std::path::Path;

use fuselage_codegen::{Arch, Generator, Kernel, Module, Sequence, Sort, Unsigned};
use fuselage_tests::host::build::{Workshop, device_program};
use fuselage_tests::host::device::Device;

const ARCH: Arch = Arch(75);

fn start(kernel: impl Fn(&Generator) -> Kernel) -> (Device, Workshop, Kernel) {
    let (generator, root) =
        (Generator::new(None).unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("host"));
    let kernel = kernel(&generator);
    let workshop = Workshop::build(&root, generator.headers(), &[(&kernel.source, &kernel.passes)]).unwrap();
    (Device::start(&device_program(&root).unwrap(), ARCH).unwrap(), workshop, kernel)
}

fn bytes_of(numbers: &[u64], kind: Unsigned) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(kind.bytes() as usize)).collect()
}

fn upload(device: &mut Device, numbers: &[u64], kind: Unsigned) -> u64 {
    let bytes = bytes_of(numbers, kind);
    let address = device.allocate(bytes.len()).unwrap();
    device.write(address, &bytes).unwrap();
    address
}

fn holds(device: &mut Device, address: u64, numbers: &[u64], kind: Unsigned) -> bool {
    let bytes = bytes_of(numbers, kind);
    device.read(address, bytes.len()).unwrap() == bytes
}

fn scrambled(count: u64, bits: u64) -> Vec<u64> {
    (1..=count).map(|at| at.wrapping_mul(at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)).collect()
}

#[test]
fn the_sort_is_stable_and_goes_by_its_range_of_bits() {
    for (key, ranges) in [(Unsigned::U32, [0..0, 3..8, 0..32]), (Unsigned::U64, [0..9, 25..45, 60..64])] {
        let (mut device, workshop, kernel) =
            start(|generator| generator.module(Module::Sort(key), ARCH).unwrap());
        for (count, bits) in [0, 1, 300, 2049, 9000].into_iter().flat_map(|n| ranges.clone().map(|r| (n, r)))
        {
            let (keys, payload) = (scrambled(count, 8 * key.bytes()), scrambled(count, 31));
            let mut order: Vec<usize> = (0..keys.len()).collect();
            order.sort_by_key(|&at| keys[at] >> bits.start & ((1 << bits.len()) - 1));
            let sorted = |numbers: &[u64]| Vec::from_iter(order.iter().map(|&at| numbers[at]));

            let [from, to] = [(); 2].map(|()| upload(&mut device, &keys, key));
            let [given, carried] = [(); 2].map(|()| upload(&mut device, &payload, Unsigned::U32));
            let sort = Sort {
                keys: from,
                payload: Some(given),
                count,
                bits: bits.clone(),
                sorted_keys: Some(to),
                sorted_payload: Some(carried),
            };
            let sequence = |scratch| {
                let mut sequence = Sequence::new(&kernel, 2, scratch);
                sequence.sort(key, &sort);
                sequence
            };
            device.run_sequence(&workshop, &kernel, count % 2 == 1, sequence).unwrap();
            assert!(holds(&mut device, to, &sorted(&keys), key), "{count} keys by {bits:?}");
            assert!(
                holds(&mut device, carried, &sorted(&payload), Unsigned::U32),
                "{count} keys by {bits:?}"
            );
            assert!(
                holds(&mut device, from, &keys, key) && holds(&mut device, given, &payload, Unsigned::U32)
            );
        }
    }
}

#[test]
fn the_exclusive_scan_works_in_place() {
    for (cell, bits) in [(Unsigned::U32, 16), (Unsigned::U64, 45)] {
        let (mut device, workshop, kernel) =
            start(|generator| generator.module(Module::Scan(cell), ARCH).unwrap());
        for count in [0, 1, 100, 30_000] {
            let numbers = scrambled(count, bits);
            let before = numbers.iter().scan(0, |sum, number| Some(std::mem::replace(sum, *sum + number)));
            let address = upload(&mut device, &numbers, cell);
            let sequence = |scratch| {
                let mut sequence = Sequence::new(&kernel, 2, scratch);
                sequence.exclusive_scan(cell, [address; 2], count);
                sequence
            };
            device.run_sequence(&workshop, &kernel, true, sequence).unwrap();
            assert!(holds(&mut device, address, &Vec::from_iter(before), cell), "{count} numbers");
        }
    }
}
