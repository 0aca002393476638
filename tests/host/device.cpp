// A simulated device: a process that holds memory and runs kernels, for commands on its standard input.
// It ends at the first fault, with the reason on its standard error.
//
// The threads of a block are fibres. One warp runs as far as it can before the next starts, and one lane before
// the next, so a missing barrier reads poison or stale data instead of getting away with it. The blocks of a
// cluster take turns in the same way.
#include <dlfcn.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "runtime.h"

#ifndef __x86_64__
#error "the stack switch is written for x86-64"
#endif

// Saves the callee-saved registers and the stack pointer in `from`, and resumes the stack `to`.
extern "C" void switch_stack(void** from, void* to);
asm(R"(
    .pushsection .text
switch_stack:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    pop %rax
    jmp *%rax
    .popsection
)");

Index threadIdx, blockIdx, gridDim;

namespace host {
namespace {

constexpr unsigned WARP = 32, MAX_THREADS = 1024, MAX_CLUSTER = 8, SAVED_REGISTERS = 6;
constexpr Word MAX_PARAMETER_BYTES = 4096, STACK_BYTES = 1 << 20, PAGE_BYTES = 4096, CACHE_LINE = 64;
constexpr int POISON = 0xff;
constexpr Word LAUNCH_DONE = 0;

enum Command : Word { ALLOCATE, FREE, WRITE, READ, LAUNCH };
enum State { AT_CLUSTER_BARRIER, AT_BARRIER, AT_WARP_BARRIER, AT_SHUFFLE, FINISHED };
constexpr const char* STATE_NAMES[] = {
    "is at sync_cluster", "is at sync_block", "is at sync_warp", "is at a shuffle", "has returned",
};

struct Copy {
    void* to;
    const void* from;
    int bytes, group;
};

struct Thread {
    void* stack_pointer;
    State state;
    const void* site;
    Word offered, received;
    int source_lane, groups_committed;
    std::vector<Copy> copies;
};

struct Launch {
    std::string name;
    Entry* entry;
    std::vector<Word> parameters;
    unsigned threads, cluster;
    Word shared_bytes;
} launch;

struct Block {
    Thread threads[MAX_THREADS];
    char* stacks;
    unsigned char* shared;
    bool running;
} blocks[MAX_CLUSTER];

// The block whose turn it is, and its threads.
Block* block;
Thread* threads;
void* scheduler;

Thread& current() { return threads[threadIdx.x]; }

void wait(State state, const void* site) {
    current().state = state;
    current().site = site;
    switch_stack(&current().stack_pointer, scheduler);
}

void thread_main() {
    launch.entry(launch.parameters.data(), launch.parameters.size());
    wait(FINISHED, nullptr);
}

void start(unsigned id) {
    // Stacks are staggered, or their tops would compete for the same cache sets.
    void** top = reinterpret_cast<void**>(block->stacks + (id + 1) * STACK_BYTES - id * 5 * CACHE_LINE);
    *--top = nullptr;
    *--top = reinterpret_cast<void*>(thread_main);
    top -= SAVED_REGISTERS;
    std::fill_n(top, SAVED_REGISTERS, nullptr);
    threads[id].stack_pointer = top;
    threads[id].groups_committed = 0;
    threads[id].copies.clear();
}

void require_together(const char* kind, unsigned first, const Thread& a, unsigned other, const Thread& b) {
    if (a.state == b.state && a.site == b.site) return;
    std::fprintf(stderr, "%s diverge: %u %s, but %u %s%s\n", kind, first, STATE_NAMES[a.state], other,
                 STATE_NAMES[b.state], a.state == b.state ? " elsewhere" : "");
    fail("deadlock");
}

// Runs a warp until it has returned or waits for the block.
void run_warp(unsigned first, bool descending) {
    Thread* lanes = threads + first;
    do {
        for (unsigned turn = 0; turn < WARP; ++turn) {
            threadIdx.x = first + (descending ? WARP - 1 - turn : turn);
            switch_stack(&scheduler, current().stack_pointer);
        }
        for (unsigned lane = 0; lane < WARP; ++lane) {
            require_together("threads", first, *lanes, first + lane, lanes[lane]);
            if (lanes->state == AT_SHUFFLE) lanes[lane].received = lanes[lanes[lane].source_lane].offered;
        }
    } while (lanes->state == AT_SHUFFLE || lanes->state == AT_WARP_BARRIER);
}

// Each stack has a guard page at its end.
char* map_stacks() {
    void* memory = mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail("no memory for stacks");
    char* stacks = static_cast<char*>(memory);
    for (unsigned id = 0; id < MAX_THREADS; ++id) mprotect(stacks + id * STACK_BYTES, PAGE_BYTES, PROT_NONE);
    return stacks;
}

// Runs a block until it has returned or waits for its cluster.
void run_block(bool descending) {
    block = blocks + blockIdx.x % launch.cluster;
    threads = block->threads;
    if (!block->running) {
        if (!block->stacks) block->stacks = map_stacks();
        std::memset(block->shared, POISON, launch.shared_bytes);
        for (unsigned id = 0; id < launch.threads; ++id) start(id);
        block->running = true;
    }
    do {
        for (unsigned turn = 0; turn < launch.threads; turn += WARP) {
            run_warp(descending ? launch.threads - WARP - turn : turn, descending);
        }
        for (unsigned first = 0; first < launch.threads; first += WARP) {
            require_together("threads", 0, *threads, first, threads[first]);
        }
    } while (threads->state != FINISHED && threads->state != AT_CLUSTER_BARRIER);
    block->running = threads->state != FINISHED;
}

void run_cluster(unsigned first, bool descending) {
    do {
        for (unsigned turn = 0; turn < launch.cluster; ++turn) {
            blockIdx.x = first + (descending ? launch.cluster - 1 - turn : turn);
            run_block(descending);
        }
        for (unsigned rank = 0; rank < launch.cluster; ++rank) {
            require_together("blocks", first, *blocks->threads, first + rank, *blocks[rank].threads);
        }
    } while (blocks->running);
}

// Exactly so many poisoned bytes, aligned to 16.
unsigned char* allocate(Word bytes) {
    auto* memory = static_cast<unsigned char*>(std::malloc(bytes));
    if (bytes == 0) ASAN_POISON_MEMORY_REGION(memory, 1);
    std::memset(memory, POISON, bytes);
    return memory;
}

void receive(void* to, Word bytes) {
    if (std::fread(to, 1, bytes, stdin) != bytes) std::_Exit(0);
}

Word receive_word() {
    Word word;
    receive(&word, sizeof word);
    return word;
}

std::string receive_text() {
    std::string text(receive_word(), ' ');
    receive(text.data(), text.size());
    return text;
}

void send(const void* from, Word bytes) {
    std::fwrite(from, 1, bytes, stdout);
    std::fflush(stdout);
}

void run_launch() {
    void* library = dlopen(receive_text().c_str(), RTLD_NOW);
    launch.name = receive_text();
    launch.entry = library ? reinterpret_cast<Entry*>(dlsym(library, launch.name.c_str())) : nullptr;
    if (!launch.entry) fail(dlerror());
    gridDim.x = receive_word();
    launch.threads = receive_word();
    launch.cluster = receive_word();
    launch.shared_bytes = receive_word();
    const bool descending = receive_word();
    const Word max_shared_bytes = receive_word(), max_cluster = receive_word();
    launch.parameters.resize(receive_word());
    for (Word& parameter : launch.parameters) parameter = receive_word();
    if (launch.threads == 0 || launch.threads % WARP || launch.threads > MAX_THREADS) fail("a block is 1 to 32 whole warps");
    if (launch.shared_bytes > max_shared_bytes) fail("more shared memory than a block can have");
    if (launch.cluster > max_cluster) fail("more blocks than a cluster can have");
    if (launch.parameters.size() * sizeof(Word) > MAX_PARAMETER_BYTES) fail("more parameters than a kernel can have");
    if (launch.cluster == 0 || launch.cluster > MAX_CLUSTER || gridDim.x % launch.cluster) {
        fail("a grid is whole clusters of 1 to 8 blocks");
    }

    for (unsigned rank = 0; rank < launch.cluster; ++rank) blocks[rank].shared = allocate(launch.shared_bytes);
    const unsigned clusters = gridDim.x / launch.cluster;
    for (unsigned turn = 0; turn < clusters; ++turn) {
        const unsigned cluster = descending ? clusters - 1 - turn : turn;
        run_cluster(cluster * launch.cluster, descending != (cluster % 2 == 1));
    }
    for (unsigned rank = 0; rank < launch.cluster; ++rank) std::free(blocks[rank].shared);
    send(&LAUNCH_DONE, sizeof LAUNCH_DONE);
}

void serve() {
    for (;;) {
        const Word command = receive_word();
        if (command == LAUNCH) {
            run_launch();
        } else if (command == ALLOCATE) {
            const void* memory = allocate(receive_word());
            send(&memory, sizeof memory);
        } else {
            void* memory = reinterpret_cast<void*>(receive_word());
            if (command == FREE) std::free(memory);
            if (command == WRITE) receive(memory, receive_word());
            if (command == READ) send(memory, receive_word());
        }
    }
}

}  // namespace

void fail(const char* why) {
    std::fprintf(stderr, "%s (block %u, thread %u)\n", why, blockIdx.x, threadIdx.x);
    std::_Exit(1);
}

void sync_block(const void* site) { wait(AT_BARRIER, site); }
void sync_warp(const void* site) { wait(AT_WARP_BARRIER, site); }
void sync_cluster(const void* site) { wait(AT_CLUSTER_BARRIER, site); }

Word shuffle(Word value, int lane, const void* site) {
    if (unsigned(lane) >= WARP) fail("a shuffle names a lane outside its warp");
    current().offered = value;
    current().source_lane = lane;
    wait(AT_SHUFFLE, site);
    return current().received;
}

unsigned char* shared_memory() { return block->shared; }

void require_shared(const void* address, int bytes) {
    const Word place = static_cast<const unsigned char*>(address) - block->shared;
    if (place >= launch.shared_bytes || place + bytes > launch.shared_bytes) fail("a write falls outside shared memory");
}

void* in_block(void* address, int bytes, int rank) {
    require_shared(address, bytes);
    if (unsigned(rank) >= launch.cluster || !blocks[rank].running) fail("the other block is not running");
    return blocks[rank].shared + (static_cast<unsigned char*>(address) - block->shared);
}

void copy_async(void* to, const void* from, int bytes) {
    require_shared(to, bytes);
    if ((Word(to) | Word(from)) % bytes) fail("copy_async is misaligned");
    if (__asan_region_is_poisoned(const_cast<void*>(from), bytes)) fail("copy_async reads out of bounds");
    // The copy may land at any moment from now on, so the old content is gone.
    std::memset(to, POISON, bytes);
    current().copies.push_back({to, from, bytes, current().groups_committed});
}

void commit_copies() { ++current().groups_committed; }

void await_copies(int pending) {
    std::vector<Copy>& copies = current().copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group < current().groups_committed - pending; ++copy) {
        std::memcpy(copy->to, copy->from, copy->bytes);
    }
    copies.erase(copies.begin(), copy);
}

}  // namespace host

int main() { host::serve(); }
