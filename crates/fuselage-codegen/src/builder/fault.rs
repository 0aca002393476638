//! The parameters through which a kernel reports a fault.

use fuselage_plan::FaultId;

use super::KernelBuilder;
use crate::launch::Parameter;

impl KernelBuilder<'_> {
    /// The first two arguments of `fl::raise`.
    pub fn fault(&mut self, fault: FaultId) -> String {
        self.headers.insert("faults.cuh");
        let record = self.parameter(Parameter::FaultRecord, "fl::FaultRecord*", "faults");
        let declared = self.parameters.iter().filter(|known| matches!(known.0, Parameter::FaultNumber(_)));
        let position = declared.take_while(|known| known.0 != Parameter::FaultNumber(fault)).count();
        format!(
            "{record}, {}",
            self.parameter(Parameter::FaultNumber(fault), "u64", format!("fault{position}"))
        )
    }
}
