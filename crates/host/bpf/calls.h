// Counts each TCP call at both ends, from the changes of its sockets' states. Listeners that open and close show there too.
#pragma once
#include "kernel.h"
#include "records.h"
#include "tally.h"

enum { TCP_ESTABLISHED = 1, TCP_SYN_SENT, TCP_SYN_RECV, TCP_FIN_WAIT1, TCP_CLOSE = 7, TCP_LISTEN = 10 };
#define MILLISECOND 1000000
#define LONGEST_WAIT (300000ull * MILLISECOND)

enum { ETIMEDOUT = 110, ECONNREFUSED = 111 };

// The socket's cgroup in the v2 tree. The running task is often a stranger: at a timeout, and on the server's side.
static __always_inline struct cgroup *socket_cgroup(struct sock *sk) {
    __u64 word = 0;
    bpf_core_read(&word, sizeof word, &sk->sk_cgrp_data);
    // Before Linux 5.15 the low bits are flags. The lowest says that net_cls has put its own data there.
    return word & 1 ? 0 : (void *)(word & ~3ull);
}

static __always_inline __u64 cgroup_id(struct sock *sk) {
    if (bpf_core_field_exists(sk->sk_cgrp_data.cgroup)) return sk->sk_cgrp_data.cgroup->kn->id;
    struct cgroup *cgroup = socket_cgroup(sk);
    return BPF_CORE_READ(cgroup, kn, id);
}

// Sends a cgroup's path once, since a pod can be gone before the agent reads its counts.
static __noinline void name_cgroup(__u64 id, struct cgroup *cgroup) {
    __u8 is_named = 1;
    if (!cgroup || bpf_map_lookup_elem(&named, &id)) return;
    struct record *record = reserve(CGROUP, 0);
    if (!record) return;
    record->cgroup_id = id;
    write_path(record->cgroup, cgroup);
    if (bpf_map_update_elem(&named, &id, &is_named, IF_NEW)) bpf_ringbuf_discard(record, 0);
    else bpf_ringbuf_submit(record, 0);
}

static __always_inline struct address copy_of(struct in6_addr *address) {
    __u32 *words = (void *)address;
    return (struct address){{words[0], words[1], words[2], words[3]}};
}

static __always_inline void fill_key(struct key *key, struct sock *sk, __u8 kind) {
    struct sock_common *common = &sk->__sk_common;
    struct inet_sock *inet = (void *)sk;
    struct address own = mapped(common->skc_rcv_saddr), other = mapped(common->skc_daddr);
    if (bpf_core_field_exists(common->skc_v6_daddr) && common->skc_family == AF_INET6) {
        own = copy_of(&common->skc_v6_rcv_saddr), other = copy_of(&common->skc_v6_daddr);
    }
    key->cgroup = cgroup_id(sk), key->netns = common->skc_net.net->ns.inum, key->kind = kind;
    if (kind == ACCEPTED) {
        // A socket that is reset has given up its port by now.
        key->port = common->skc_num ?: __builtin_bswap16(BPF_CORE_READ(inet, inet_sport));
        key->flags = 0, key->caller = other, key->called = own;
    } else {
        key->port = __builtin_bswap16(common->skc_dport);
        key->flags = sk->sk_lingertime ? LINGERS : 0, key->caller = own, key->called = other;
    }
}

// What came of a connect that ends without a connection, or -1 if it was no call.
static __always_inline int failure_of(struct sock *sk) {
    struct inet_sock *inet = (void *)sk;
    struct tcp_sock *tcp = (void *)sk;
    // An ICMP error is only noted as soft if it comes while connect() still has the socket, as one from the same node does.
    int error = sk->sk_err ?: sk->sk_err_soft;
    if (error == ECONNREFUSED) return REFUSED;
    if (error && error != ETIMEDOUT) return UNREACHABLE;
    if (BPF_CORE_READ(tcp, segs_out)) return UNANSWERED;
    return BPF_CORE_READ(inet, inet_sport) ? -1 : NO_SOURCE_PORT;
}

// An accepted socket notes the device on which its caller came. That tells it from a caller's where its listener's backlog was 0.
static __always_inline int has_callers_device(struct sock *sk) {
    struct inet_sock *inet = (void *)sk;
    if (BPF_CORE_READ(inet, mc_index)) return 1;
    return bpf_core_field_exists(inet->pinet6) && sk->__sk_common.skc_family == AF_INET6 && BPF_CORE_READ(inet, pinet6, mcast_oif);
}

// For the first change of its kind in a period.
static __always_inline struct tally *first_tally(struct sock *sk, struct key *key, __u32 period, int is_a_close) {
    if (is_a_close && key->kind == CONNECTED && has_callers_device(sk)) {
        fill_key(key, sk, ACCEPTED);
        struct tally *known = find_tally(key, period);
        if (known) return known;
    }
    name_cgroup(key->cgroup, socket_cgroup(sk));
    return new_tally(tallies(period), key, 1);
}

// An unanswered call began with its first SYN, which TCP dates in milliseconds. Some routes have it use microseconds, which gives no sane wait.
static __always_inline void date_back(struct tally *tally, struct sock *sk) {
    struct tcp_sock *tcp = (void *)sk;
    __u64 now = tally->last, waited = (__u32)(now / MILLISECOND - BPF_CORE_READ(tcp, retrans_stamp)) * (__u64)MILLISECOND;
    if (waited < LONGEST_WAIT && waited < now && now - waited < tally->first) tally->first = now - waited;
}

// A connection has ten changes at its two ends, and four of them count. So this leaves early.
SEC("tp_btf/inet_sock_set_state")
int after_state(__u64 *arguments) {
    struct sock *sk = (void *)arguments[0];
    int from = arguments[1], to = arguments[2], kind;
    int begins = from == TCP_SYN_SENT || from == TCP_SYN_RECV, is_listener = to == TCP_LISTEN || (from == TCP_LISTEN && to == TCP_CLOSE);
    // An MPTCP socket repeats the changes of its subflows.
    if (!(begins || is_listener || from == TCP_ESTABLISHED) || from == to || sk->sk_protocol != IPPROTO_TCP) return 0;
    if (is_listener) {
        __u32 netns = sk->__sk_common.skc_net.net->ns.inum, nobody = 0;
        bpf_map_update_elem(&changed, &netns, &nobody, IF_NEW);
        return 0;
    }
    // With Fast Open, a server can answer and close before the handshake has ended.
    int ends = from == TCP_ESTABLISHED || to == TCP_FIN_WAIT1;
    // An accepted socket inherits its listener's backlog.
    if (from == TCP_ESTABLISHED) kind = sk->sk_max_ack_backlog ? ACCEPTED : CONNECTED;
    else if (from == TCP_SYN_RECV) kind = to == TCP_CLOSE ? -1 : ACCEPTED;
    else if (to == TCP_CLOSE) kind = failure_of(sk);
    else kind = to == TCP_ESTABLISHED ? CONNECTED : -1;
    if (kind < 0) return 0;

    struct key key;
    fill_key(&key, sk, kind);
    __u32 period = current_period();
    struct tally *tally = find_tally(&key, period) ?: first_tally(sk, &key, period, !begins);
    if (!tally) return 0;
    // Reading the clock is a good part of the cost, and a call of this period is recent enough.
    if (begins || !tally->last) stamp(tally);
    if (kind == UNANSWERED) date_back(tally, sk);
    if (begins) __sync_fetch_and_add(&tally->count, 1);
    if (ends) __sync_fetch_and_add(&tally->closed, 1);
    return 0;
}
