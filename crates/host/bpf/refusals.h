// Counts the TCP SYNs and UDP datagrams that find no socket, by namespace, port and caller.
//
// A scan tries each port once, and late UDP replies go to ever new ports, while a real caller comes back to one.
// So in each period a caller gets a few entries for the asking, and a few more for ports that stand out.
#pragma once
#include "kernel.h"

// Keep PER_CALLER in step with SCANNED_PORTS in the model, and the structs with src/bpf/record.rs.
enum { PER_CALLER = 8, PER_NAMESPACE = 32, STANDING_OUT = 3, PORT_CELLS = 65536, SHARE_CELLS = 4096, MAX_REFUSED = 4096 };
// A period is 2^32 ns, or 4.3 s.
enum { PERIOD_BITS = 32 };

struct refused_key { __u32 netns; __u16 port; __u8 udp, v6; __u32 caller[4]; };
struct refused { __u64 first, last; __u32 tries, unused, called[4]; };
// The agent empties it on each tick.
struct { __uint(type, MAP_HASH); __uint(max_entries, MAX_REFUSED); __type(key, struct refused_key); __type(value, struct refused); } refused SEC(".maps");

// A count that starts anew in each period. Cells are shared by hash, and not locked: an error only delays an entry.
struct cell { __u8 period, count; };
struct sieve { __u32 period, total; struct cell shares[SHARE_CELLS], ports[PORT_CELLS], scattered[PORT_CELLS]; };
struct { __uint(type, MAP_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, struct sieve); } sieve SEC(".maps");

enum skb_drop_reason { SKB_DROP_REASON_NO_SOCKET };
struct net_device { struct { struct net *net; } __attribute__((preserve_access_index)) nd_net; } __attribute__((preserve_access_index));
struct sk_buff { struct net_device *dev; unsigned char *head; __u16 transport_header, network_header; } __attribute__((preserve_access_index));

struct ipv4_header { __u8 version, unused[8], protocol; __u16 checksum; __u32 source, destination; };
struct ipv6_header { __u8 version, unused[5], protocol, hops; __u32 source[4], destination[4]; };
// UDP's header has the same ports.
struct tcp_header { __be16 source, destination; __u8 unused[9], flags; };
enum { TCP_SYN = 2, TCP_RST = 4, TCP_ACK = 16 };

// 0 for what is no call, or is one to a loopback address.
static __always_inline int read_call(struct sk_buff *skb, struct refused_key *key, __u32 *called) {
    unsigned char *head = BPF_CORE_READ(skb, head), *network = head + BPF_CORE_READ(skb, network_header);
    struct ipv4_header v4;
    struct ipv6_header v6;
    struct tcp_header tcp;
    __u8 protocol;
    if (bpf_probe_read_kernel(&v4, sizeof v4, network)) return 0;
    if (v4.version >> 4 == 4) {
        if ((v4.destination & 0xff) == 127) return 0;
        protocol = v4.protocol, key->caller[0] = v4.source, called[0] = v4.destination;
    } else {
        if (v4.version >> 4 != 6 || bpf_probe_read_kernel(&v6, sizeof v6, network)) return 0;
        if (!(v6.destination[0] | v6.destination[1] | v6.destination[2])) return 0;
        protocol = v6.protocol, key->v6 = 1;
        __builtin_memcpy(key->caller, v6.source, sizeof v6.source);
        __builtin_memcpy(called, v6.destination, sizeof v6.destination);
    }
    if (bpf_probe_read_kernel(&tcp, sizeof tcp, head + BPF_CORE_READ(skb, transport_header))) return 0;
    key->udp = protocol == IPPROTO_UDP;
    key->port = __builtin_bswap16(tcp.destination);
    if (!key->udp && (protocol != IPPROTO_TCP || (tcp.flags & (TCP_SYN | TCP_RST | TCP_ACK)) != TCP_SYN)) return 0;
    key->netns = BPF_CORE_READ(skb, dev, nd_net.net, ns.inum);
    return key->port && key->netns;
}

static __always_inline __u32 mix(__u32 hash, __u32 word) {
    hash = (hash ^ word) * 0x9e3779b1;
    return hash ^ hash >> 15;
}

static __always_inline struct cell *in_period(struct cell *cell, __u8 period) {
    if (cell->period != period) *cell = (struct cell){period, 0};
    return cell;
}

static __always_inline __u32 count_try(struct cell *cell, __u8 period) {
    if (in_period(cell, period)->count < 255) cell->count++;
    return cell->count;
}

// Whether a call that has no entry gets one.
static __always_inline int admits(struct refused_key *key, __u64 now) {
    __u32 zero = 0, period = now >> PERIOD_BITS;
    struct sieve *cells = bpf_map_lookup_elem(&sieve, &zero);
    if (!cells) return 0;
    // With the period in the hash, those who share a cell now do not in the next.
    __u32 of_namespace = mix(mix(period, key->netns), key->udp), of_caller = of_namespace;
#pragma unroll
    for (int word = 0; word < 4; word++) of_caller = mix(of_caller, key->caller[word]);
    struct cell *namespace = in_period(&cells->shares[of_namespace % SHARE_CELLS], period);
    struct cell *caller = in_period(&cells->shares[of_caller % SHARE_CELLS], period);
    if (namespace->count >= PER_NAMESPACE || caller->count >= PER_CALLER) {
        if (cells->period != period) cells->period = period, cells->total = 0;
        __u32 needed = 2 * (++cells->total / PORT_CELLS) + STANDING_OUT;
        // In the first table one scanner's ports never meet, but those of several can, port after port. In the second they meet by chance alone.
        __u32 in_order = count_try(&cells->ports[(__u16)(of_caller + key->port)], period);
        __u32 scattered = count_try(&cells->scattered[(__u16)mix(of_caller, key->port)], period);
        if (in_order < needed || scattered < needed) return 0;
        if (namespace->count >= 2 * PER_NAMESPACE || caller->count >= 2 * PER_CALLER) return 0;
    }
    namespace->count++, caller->count++;
    return 1;
}

// It runs for every packet that the kernel drops, so it leaves early.
SEC("tp_btf/kfree_skb")
int after_drop(__u64 *arguments) {
    if (!bpf_core_enum_value_exists(enum skb_drop_reason, SKB_DROP_REASON_NO_SOCKET)) return 0;
    if ((__u32)arguments[2] != bpf_core_enum_value(enum skb_drop_reason, SKB_DROP_REASON_NO_SOCKET)) return 0;
    struct refused_key key = {};
    struct refused fresh = {.tries = 1};
    if (!read_call((void *)arguments[0], &key, fresh.called)) return 0;
    fresh.first = fresh.last = bpf_ktime_get_ns();
    struct refused *known = bpf_map_lookup_elem(&refused, &key);
    if (known) {
        __sync_fetch_and_add(&known->tries, 1);
        known->last = fresh.last;
    } else if (admits(&key, fresh.last)) {
        bpf_map_update_elem(&refused, &key, &fresh, 0);
    }
    return 0;
}
