// How a kernel reports an error that only it can find. It then goes on with a harmless value.
#pragma once
#include "numbers.cuh"

namespace fl {

// The first fault since the host last looked. It lies in the host's memory.
struct alignas(16) FaultRecord {
    u64 number;  // 0 for none
    double value;
};

// Threads that race here each write a whole record with one instruction, so one of theirs is left.
FL_INLINE void raise(FaultRecord* record, u64 number, double value) {
    if (*(volatile u64*)&record->number == 0) *record = FaultRecord{number, value};
}

}  // namespace fl
