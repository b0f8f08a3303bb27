// Iterators that tell what sock_diag does not: who holds a socket, and with which options.
#include "kernel.h"

// One run of `holders` looks at GROUPS * GROUP descriptors, and the ring has room for them all when half full.
enum { GROUP = 32, GROUPS = 64, RING_SIZE = 128 * 1024, RING_NO_WAKEUP = 1, RING_UNREAD = 0, RUN_AGAIN = 1 };

// Inodes for `holders`, cookies for `leftovers`.
struct {
    __uint(type, MAP_HASH);
    __uint(map_flags, NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, __u8);
} wanted SEC(".maps");
// The network namespaces whose processes `holders` passes over.
struct {
    __uint(type, MAP_HASH);
    __uint(map_flags, NO_PREALLOC);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, __u8);
} spared SEC(".maps");
struct { __uint(type, MAP_RINGBUF); __uint(max_entries, RING_SIZE); } findings SEC(".maps");

// Keep in step with src/bpf/record.rs.
struct found { __u64 key; __u32 pid, tid, fd, flags; };

// The contexts' layouts are the kernel's interface.
struct meta { void *seq; __u64 session; };
struct task_context { struct meta *meta; struct task_struct *task; };
struct tcp_context { struct meta *meta; struct sock_common *common; };

// Where `holders` is. Each process loads its own copy and runs one pass at a time.
struct { __u64 session, task, next_fd; } cursor;

static __always_inline __u8 multicast_flag(struct sock *sk) {
    struct inet_sock *inet = (void *)sk;
    if (BPF_CORE_READ(inet, mc_list)) return MULTICAST;
    return bpf_core_field_exists(inet->pinet6) && BPF_CORE_READ(inet, pinet6, ipv6_mc_list) ? MULTICAST : 0;
}

// These two are global, so that the verifier checks each once and not once for each turn of a loop.
__noinline int look_at_file(__u64 address, __u32 fd) {
    struct file *file = (void *)address;
    if (!file) return 0;
    __u64 inode = BPF_CORE_READ(file, f_inode, i_ino);
    if (!bpf_map_lookup_elem(&wanted, &inode)) return 0;
    // A file of another filesystem can have the same inode number.
    struct socket *socket = BPF_CORE_READ(file, private_data);
    if (BPF_CORE_READ(socket, file) != file) return 0;
    struct sock *sk = port_holder(BPF_CORE_READ(socket, sk));
    struct task_struct *task = (void *)cursor.task;
    struct found found = {
        .key = inode,
        .pid = node_pid(BPF_CORE_READ(task, group_leader, thread_pid)),
        .tid = node_pid(BPF_CORE_READ(task, thread_pid)),
        .fd = fd,
        .flags = sharing_flags((void *)sk) | fixed_flag(sk) | multicast_flag(sk),
    };
    bpf_ringbuf_output(&findings, &found, sizeof found, RING_NO_WAKEUP);
    return 0;
}

__noinline int look_at_group(__u64 slots, __u32 first_fd) {
    __u64 files[GROUP / 2];
    for (int half = 0; half < GROUP; half += GROUP / 2) {
        bpf_probe_read_kernel(files, sizeof files, (__u64 *)slots + first_fd + half);
        for (int index = 0; index < GROUP / 2; index++) look_at_file(files[index], first_fd + half + index);
    }
    return 0;
}

// Reads descriptor tables without taking a reference to any file. The task_file iterator takes one, and
// if the owner closes the socket just then, its port stays taken until the whole pass has ended.
SEC("iter/task")
int holders(struct task_context *context) {
    struct task_struct *task = context->task;
    if (!task) return 0;
    struct files_struct *files = BPF_CORE_READ(task, files);
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    if (!files || (BPF_CORE_READ(task, thread_pid) != BPF_CORE_READ(leader, thread_pid) && files == BPF_CORE_READ(leader, files))) return 0;
    __u32 netns = BPF_CORE_READ(task, nsproxy, net_ns, ns.inum);
    if (bpf_map_lookup_elem(&spared, &netns)) return 0;
    if (bpf_ringbuf_query(&findings, RING_UNREAD) >= RING_SIZE / 2) return RUN_AGAIN;
    if (cursor.session != context->meta->session || cursor.task != (__u64)task) cursor.next_fd = 0;
    cursor.session = context->meta->session;
    cursor.task = (__u64)task;
    struct fdtable *table = BPF_CORE_READ(files, fdt);
    __u64 slots = (__u64)BPF_CORE_READ(table, fd), size = BPF_CORE_READ(table, max_fds);
    for (int group = 0; group < GROUPS; group++) {
        __u64 first_fd = *(volatile __u64 *)&cursor.next_fd;
        if (first_fd >= size) return 0;
        look_at_group(slots, first_fd);
        cursor.next_fd = first_fd + GROUP;
    }
    return RUN_AGAIN;
}

// TCP sockets that no descriptor leads to, such as TIME_WAIT, in the reader's network namespace.
SEC("iter/tcp")
int leftovers(struct tcp_context *context) {
    struct sock_common *common = context->common;
    if (!common) return 0;
    struct found found = {.key = BPF_CORE_READ(common, skc_cookie.counter)};
    if (!bpf_map_lookup_elem(&wanted, &found.key)) return 0;
    found.flags = sharing_flags(common);
    bpf_ringbuf_output(&findings, &found, sizeof found, RING_NO_WAKEUP);
    return 0;
}
