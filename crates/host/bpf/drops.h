// Counts the TCP SYNs and UDP datagrams that the kernel drops, with where and why.
//
// A scan tries each port once, and late UDP replies go to ever new ports, while a real caller comes back to one.
// So in each period a caller gets a few entries for the asking, and a few more for ports that stand out.
#pragma once
#include "kernel.h"
#include "tally.h"

// Keep PER_CALLER in step with SCANNED_PORTS in the model.
enum { PER_CALLER = 8, PER_UDP_ADDRESS = 32, PER_TCP_ADDRESS = 120, STANDING_OUT = 3, PORT_CELLS = 65536, SHARE_CELLS = 4096 };

// A count that starts anew in each period. Cells are shared by hash, and not locked: an error only delays an entry.
struct cell { __u8 period, count; };
struct sieve { __u32 period, total; struct cell shares[SHARE_CELLS], ports[PORT_CELLS], scattered[PORT_CELLS]; };
struct { __uint(type, MAP_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, struct sieve); } sieve SEC(".maps");

enum skb_drop_reason {
    SKB_DROP_REASON_NOT_SPECIFIED, SKB_DROP_REASON_NO_SOCKET, SKB_DROP_REASON_NETFILTER_DROP, SKB_DROP_REASON_TC_INGRESS,
    SKB_DROP_REASON_TC_EGRESS, SKB_DROP_REASON_XDP, SKB_DROP_REASON_BPF_CGROUP_EGRESS, SKB_DROP_REASON_SOCKET_FILTER,
    SKB_DROP_REASON_IP_RPFILTER, SKB_DROP_REASON_IP_INNOROUTES, SKB_DROP_REASON_IP_OUTNOROUTES, SKB_DROP_REASON_IP_INADDRERRORS,
    SKB_DROP_REASON_NEIGH_FAILED, SKB_DROP_REASON_NEIGH_QUEUEFULL, SKB_DROP_REASON_SOCKET_RCVBUFF,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct net_device { struct { struct net *net; } nd_net; };
struct sk_buff { struct net_device *dev; struct sock *sk; unsigned long _nfct; unsigned char *head; __be16 protocol; __u16 network_header; };
union nf_inet_addr { __u32 all[4]; };
struct nf_conntrack_man { union nf_inet_addr u3; };
struct nf_conntrack_tuple { struct nf_conntrack_man src; struct { union nf_inet_addr u3; union { __be16 all; } u; } dst; };
struct nf_conntrack_tuple_hash { struct nf_conntrack_tuple tuple; };
struct nf_conn { struct nf_conntrack_tuple_hash tuplehash[2]; unsigned long status; };
#pragma clang attribute pop

struct ipv4_header { __u8 version, unused[5]; __be16 fragment; __u8 hops, protocol; __u16 checksum; __u32 source, destination; };
struct ipv6_header { __u8 version, unused[5], protocol, hops; struct address source, destination; };
// UDP's header has the same ports.
struct tcp_header { __be16 source, destination; __u8 unused[9], flags; };
enum { TCP_SYN = 2, TCP_RST = 4, TCP_ACK = 16, ETH_P_IP = 0x0800, ETH_P_IPV6 = 0x86dd, FRAGMENT_OFFSET = 0x1fff };
enum { IPS_CONFIRMED = 8, IPS_SRC_NAT = 16, CT_INFO_MASK = 7, CT_IS_REPLY = 3, CT_UNTRACKED = 7 };

// The reasons' numbers change between releases, and an older kernel has only some.
#define IS(name) (bpf_core_enum_value_exists(enum skb_drop_reason, SKB_DROP_REASON_##name) && \
                  reason == bpf_core_enum_value(enum skb_drop_reason, SKB_DROP_REASON_##name))

// 0 for a reason that loses no call.
static __always_inline int kind_of(__u32 reason) {
    if (IS(NO_SOCKET)) return NO_SOCKET;
    if (IS(NETFILTER_DROP)) return UNTRACKED_FILTER;
    if (IS(TC_INGRESS) || IS(TC_EGRESS) || IS(XDP) || IS(BPF_CGROUP_EGRESS) || IS(SOCKET_FILTER)) return FILTER;
    if (IS(IP_RPFILTER) || IS(IP_INNOROUTES) || IS(IP_OUTNOROUTES) || IS(IP_INADDRERRORS)) return NO_ROUTE;
    if (IS(NEIGH_FAILED) || IS(NEIGH_QUEUEFULL)) return NO_NEIGHBOUR;
    if (IS(SOCKET_RCVBUFF)) return BUFFER_FULL;
    // As for a verdict through NFQUEUE, or a blackhole route.
    return IS(NOT_SPECIFIED) ? OTHER_DROP : 0;
}

// 0 for what is no call. A packet that is dropped on its way in or through has no transport header set yet.
static __noinline int read_call(struct sk_buff *skb, struct key *key) {
    unsigned char *header = BPF_CORE_READ(skb, head) + BPF_CORE_READ(skb, network_header);
    union { struct ipv4_header v4; struct ipv6_header v6; struct tcp_header tcp; } read;
    __u8 protocol;
    if (bpf_probe_read_kernel(&read, sizeof read, header)) return 0;
    if (read.v4.version >> 4 == 4) {
        int is_to_many = (read.v4.destination & 0xf0) == 0xe0 || read.v4.destination == ~0u;
        if (is_to_many || __builtin_bswap16(read.v4.fragment) & FRAGMENT_OFFSET) return 0;
        protocol = read.v4.protocol, header += (read.v4.version & 15) * 4;
        key->caller = mapped(read.v4.source), key->called = mapped(read.v4.destination);
    } else {
        if (read.v6.version >> 4 != 6 || (read.v6.destination.words[0] & 0xff) == 0xff) return 0;
        protocol = read.v6.protocol, header += sizeof read.v6;
        key->caller = read.v6.source, key->called = read.v6.destination;
    }
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) return 0;
    if (bpf_probe_read_kernel(&read.tcp, sizeof read.tcp, header)) return 0;
    if (protocol == IPPROTO_TCP && (read.tcp.flags & (TCP_SYN | TCP_RST | TCP_ACK)) != TCP_SYN) return 0;
    key->flags = protocol == IPPROTO_UDP ? UDP : 0;
    key->port = __builtin_bswap16(read.tcp.destination);
    // A packet that is dropped before it has left has no device.
    key->netns = BPF_CORE_READ(skb, dev, nd_net.net, ns.inum) ?: BPF_CORE_READ(skb, sk, __sk_common.skc_net.net, ns.inum);
    return key->port && key->netns;
}

static __always_inline __u32 mix(__u32 hash, __u32 word) {
    hash = (hash ^ word) * 0x9e3779b1;
    return hash ^ hash >> 15;
}

static __always_inline __u32 mix_address(__u32 hash, struct address *address) {
    return mix(mix(mix(mix(hash, address->words[0]), address->words[1]), address->words[2]), address->words[3]);
}

struct dialled { struct address address; __u16 port; };

// Adds what conntrack knows of the packet. 0 if it is a reply, and so no call.
static __noinline int read_conntrack(struct sk_buff *skb, struct key *key, struct dialled *dialled) {
    struct nf_conn *entry = 0;
    if (!bpf_core_field_exists(skb->_nfct) || !bpf_core_field_exists(entry->status)) return 1;
    unsigned long word = BPF_CORE_READ(skb, _nfct);
    entry = (void *)(word & ~(unsigned long)CT_INFO_MASK);
    if (key->kind == UNTRACKED_FILTER && word) key->kind = FILTER;
    if (!entry) return 1;
    if ((word & CT_INFO_MASK) >= CT_IS_REPLY) return 0;
    // Source NAT comes after the filters, and an entry is confirmed once it has a port of its own.
    if (key->kind == FILTER && (BPF_CORE_READ(entry, status) & (IPS_SRC_NAT | IPS_CONFIRMED)) == IPS_SRC_NAT) key->kind = NAT_FULL;
    struct nf_conntrack_tuple *original = &entry->tuplehash[0].tuple;
    int is_ipv4 = !key->called.words[0] && key->called.words[2] == mapped(0).words[2];
    bpf_core_read(&dialled->address, sizeof dialled->address, &original->dst.u3);
    if (is_ipv4) dialled->address = mapped(dialled->address.words[0]);
    // A packet that is dropped on its way out may already have the node's address for its source.
    if (key->kind != NO_SOCKET && key->kind != BUFFER_FULL) {
        bpf_core_read(&key->caller, sizeof key->caller, &original->src.u3);
        if (is_ipv4) key->caller = mapped(key->caller.words[0]);
    }
    dialled->port = __builtin_bswap16(BPF_CORE_READ(original, dst.u.all));
    key->cgroup = mix_address(dialled->port, &dialled->address);
    return 1;
}

static __always_inline struct cell *in_period(struct cell *cell, __u8 period) {
    if (cell->period != period) *cell = (struct cell){period, 0};
    return cell;
}

static __always_inline __u32 count_try(struct cell *cell, __u8 period) {
    if (in_period(cell, period)->count < 255) cell->count++;
    return cell->count;
}

// Whether a drop that has no entry gets one.
static __noinline int admits(struct key *key, __u32 period) {
    __u32 zero = 0;
    struct sieve *cells = bpf_map_lookup_elem(&sieve, &zero);
    if (!cells) return 0;
    // With the period in the hash, those who share a cell now do not in the next.
    __u32 of_namespace = mix(mix(period, key->netns), key->flags), of_caller = mix_address(of_namespace, &key->caller);
    __u32 per_address = key->flags & UDP ? PER_UDP_ADDRESS : PER_TCP_ADDRESS;
    struct cell *called = in_period(&cells->shares[mix_address(~of_namespace, &key->called) % SHARE_CELLS], period);
    struct cell *caller = in_period(&cells->shares[of_caller % SHARE_CELLS], period);
    if (called->count >= per_address || caller->count >= PER_CALLER) {
        if (cells->period != period) cells->period = period, cells->total = 0;
        __u32 needed = 2 * (++cells->total / PORT_CELLS) + STANDING_OUT, of_pair = mix_address(of_caller, &key->called);
        // In the first table one scanner's ports never meet, but those of several can, port after port. In the second they meet by chance alone.
        __u32 in_order = count_try(&cells->ports[(__u16)(of_pair + key->port)], period);
        __u32 scattered = count_try(&cells->scattered[(__u16)mix(of_pair, key->port)], period);
        if (in_order < needed || scattered < needed) return 0;
        if (called->count >= 2 * per_address || caller->count >= 2 * PER_CALLER) return 0;
    }
    called->count++, caller->count++;
    return 1;
}

// It runs for every packet that the kernel drops, so it leaves early.
SEC("tp_btf/kfree_skb")
int after_drop(__u64 *arguments) {
    if (!bpf_core_enum_value_exists(enum skb_drop_reason, SKB_DROP_REASON_NO_SOCKET)) return 0;
    struct sk_buff *skb = (void *)arguments[0];
    __u16 protocol = __builtin_bswap16(skb->protocol);
    struct key key = {.kind = kind_of(arguments[2])};
    struct dialled dialled = {};
    if (!key.kind || (protocol != ETH_P_IP && protocol != ETH_P_IPV6)) return 0;
    if (!read_call(skb, &key) || !read_conntrack(skb, &key, &dialled)) return 0;
    __u32 period = current_period();
    struct tally *tally = find_tally(&key, period) ?: new_tally(tallies(period), &key, admits(&key, period));
    if (!tally) return 0;
    tally->dialled = dialled.address, tally->dialled_port = dialled.port;
    stamp(tally);
    __sync_fetch_and_add(&tally->count, 1);
    return 0;
}
