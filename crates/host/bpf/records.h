// What the programs tell the agent, other than counts of calls.
#pragma once
#include "kernel.h"

// Keep these in step with src/bpf/record.rs.
enum { HELLO, FAILED, BOUND, LISTENING, EXITED, UNIX_FAILED, UNIX_BOUND, CGROUP, INIT_CGROUP };
enum { COUNT_IN_USE, COUNT_DENIED, COUNT_NO_ADDRESS, COUNT_FORBIDDEN, COUNT_DROPPED, COUNT_MISSED, COUNTS };
enum { MAX_LEVELS = 14, MAX_NAME = 192, PATH_SIZE = 952, MAX_ANCESTORS = 32, UNIX_NAME_SIZE = 108 };

// A process and its socket.
struct party {
    __u32 pid, inode, uid, device;
    __u16 port;
    __u8 flags, udp, v6, unused[3];
    __u8 address[16];
    char name[16];
};

struct record {
    union { __u64 time, cgroup_id; };
    __u32 netns, status;
    __u8 kind, unix_length, unused[2];
    __u32 executable_inode;
    struct party caller, neighbour;
    char starter[16], executable[64], unix_name[112];
    char cgroup[PATH_SIZE];
};

struct { __uint(type, MAP_RINGBUF); __uint(max_entries, 256 * 1024); } records SEC(".maps");
struct { __uint(type, MAP_PERCPU_ARRAY); __uint(max_entries, COUNTS); __type(key, __u32); __type(value, __u64); } counts SEC(".maps");
// The network namespaces in which a port has opened or closed since the agent last looked, each with a process that opened one, or 0.
struct { __uint(type, MAP_HASH); __uint(max_entries, 2048); __type(key, __u32); __type(value, __u32); } changed SEC(".maps");

static __always_inline void count(__u32 index) {
    __u64 *total = bpf_map_lookup_elem(&counts, &index);
    if (total) ++*total;
}

static __always_inline struct record *reserve(__u8 kind, __u32 pid) {
    struct record *record = bpf_ringbuf_reserve(&records, sizeof *record, 0);
    if (!record) return 0;
    __builtin_memset(record, 0, __builtin_offsetof(struct record, cgroup) + 8);
    record->time = bpf_ktime_get_ns();
    record->kind = kind;
    record->caller.pid = pid;
    return record;
}

// Out of line, so that its caller's loop unrolls: Linux 6.1 refuses a loop whose last step is not a jump.
static __noinline __u64 append(char *path, __u64 used, const char *name) {
    if (used >= PATH_SIZE - MAX_NAME) return used;
    long length = bpf_probe_read_kernel_str(path + used + 1, MAX_NAME - 1, name);
    // The root's name is empty, and there is nothing above it.
    if (length <= 1) return used;
    path[used] = '/';
    return used + length;
}

// The ancestor at MAX_LEVELS, or 0 if that is too far up. Global, so that the verifier checks its loop once.
__noinline long outermost(__u64 address) {
    struct cgroup *cgroup = (void *)address;
    for (int step = 0; step < 256; step++) {
        if (BPF_CORE_READ(cgroup, level) <= MAX_LEVELS) return (long)cgroup;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return 0;
}

// Writes the outermost names, since a workload can choose those below its own cgroup.
static __noinline void write_path(char *path, struct cgroup *cgroup) {
    const char *names[MAX_LEVELS] = {};
    cgroup = (void *)outermost((__u64)cgroup);
    path[0] = 0;
    if (!cgroup) return;
#pragma unroll
    for (int index = 0; index < MAX_LEVELS; index++) {
        names[index] = BPF_CORE_READ(cgroup, kn, name);
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    __u64 used = 0;
#pragma unroll
    for (int index = MAX_LEVELS - 1; index >= 0; index--) used = append(path, used, names[index]);
}
