// Programmatic dependent launch: a short kernel may be started while the one before it still runs.
#pragma once

#include "machine.cuh"

namespace fl {

// Waits until the earlier kernels of the stream have ended and their writes are visible, and then lets the next one start.
// Only an entry point whose first statement this is gets started early. Its pointers must not be `__restrict__`, or loads
// could move above the wait.
FL_INLINE void await_earlier_kernels() {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace fl
