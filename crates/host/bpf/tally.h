// The counts of calls and drops. There are two maps: the agent empties one while the programs fill the other.
//
// Each owner has a share of a map, so that a scan or a flood takes no room from anybody else. What finds no room is counted too.
#pragma once
#include "kernel.h"
#include "records.h"

// Keep these in step with src/bpf/tally.rs.
enum kind {
    ACCEPTED, CONNECTED, REFUSED, UNANSWERED, UNREACHABLE, NO_SOURCE_PORT,
    NO_SOCKET = 16, FILTER, UNTRACKED_FILTER, NO_ROUTE, NO_NEIGHBOUR, NAT_FULL, BUFFER_FULL, OTHER_DROP,
    // These count the entries of an owner, and of the whole map.
    INCOMING_SHARE = 32, OUTGOING_SHARE, DROPS_SHARE, TOTAL,
};
enum { UDP = 1, LINGERS = 2 };
enum { MAX_TALLIES = 8192, MAX_NAMED = 4096 };
// An owner always gets a few entries, and the last part of the map is kept for those.
enum { ASSURED = 16, KEPT_FOR_ASSURED = 2048 };

// An IPv4 address is mapped to IPv6.
struct address { __u32 words[4]; };

struct key {
    // A drop has no cgroup. In its place is a hash of what was dialled, so that two Services of one pod are counted apart.
    __u64 cgroup;
    __u32 netns;
    __u16 port;
    __u8 kind, flags;
    struct address caller, called;
};

struct tally {
    __u64 first, last;
    __u32 count;
    union { __u32 closed, lost; };
    // Of a dropped packet, before NAT. The port is 0 where that is not known.
    struct address dialled;
    __u16 dialled_port, unused[3];
};

struct tallies { __uint(type, MAP_HASH); __uint(max_entries, MAX_TALLIES); __type(key, struct key); __type(value, struct tally); };
struct tallies even_tallies SEC(".maps"), odd_tallies SEC(".maps");
// How often the agent has read the counts. That tells which of the two is being filled.
struct { __uint(type, MAP_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, __u32); } readings SEC(".maps");
// The cgroups whose paths the agent has been sent.
struct { __uint(type, MAP_HASH); __uint(max_entries, MAX_NAMED); __type(key, __u64); __type(value, __u8); } named SEC(".maps");

static const struct tally blank_tally;
static const struct key total_key = {.kind = TOTAL};

// The time from one reading to the next, which is 5 s as a rule.
static __always_inline __u32 current_period(void) {
    __u32 zero = 0, *count = bpf_map_lookup_elem(&readings, &zero);
    return count ? *count : 0;
}

static __always_inline void *tallies(__u32 period) { return period & 1 ? &odd_tallies : &even_tallies; }

// The verifier makes a lookup a direct call only if that call always has the same map. The two differ in
// an instruction that does nothing, or the compiler would merge them.
static __always_inline struct tally *find_tally(struct key *key, __u32 period) {
    struct tally *tally;
    if (period & 1) {
        tally = bpf_map_lookup_elem(&odd_tallies, key);
        asm volatile("%0 = %0; %0 = %0" : "+r"(tally));
    } else {
        tally = bpf_map_lookup_elem(&even_tallies, key);
        asm volatile("%0 = %0" : "+r"(tally));
    }
    return tally;
}

static __always_inline struct address mapped(__u32 ipv4) { return (struct address){{0, 0, __builtin_bswap32(0xffff), ipv4}}; }

// Another processor may add the entry at the same moment.
static __always_inline struct tally *add_entry(void *map, const struct key *key) {
    bpf_map_update_elem(map, key, &blank_tally, IF_NEW);
    return bpf_map_lookup_elem(map, key);
}

// For a key that has no entry. It gives 0 if there is no room or `is_admitted` is 0, and counts that against the owner.
static __noinline struct tally *new_tally(void *map, struct key *key, int is_admitted) {
    struct key owner = {.netns = key->netns, .kind = DROPS_SHARE};
    if (key->kind < NO_SOCKET) owner.cgroup = key->cgroup, owner.kind = key->kind == ACCEPTED ? INCOMING_SHARE : OUTGOING_SHARE;
    struct tally *total = bpf_map_lookup_elem(map, &total_key) ?: add_entry(map, &total_key);
    if (!total) return 0;
    struct tally *share = bpf_map_lookup_elem(map, &owner);
    if (!share) {
        share = add_entry(map, &owner);
        __sync_fetch_and_add(share ? &total->count : &total->lost, 1);
        if (!share) return 0;
    }
    // Nobody may have more than half of what is free, so each who floods leaves room for the next.
    int has_room = share->count < ASSURED || 2 * share->count + total->count < MAX_TALLIES - KEPT_FOR_ASSURED;
    struct tally *tally = has_room && is_admitted ? add_entry(map, key) : 0;
    if (!tally) {
        __sync_fetch_and_add(&share->lost, 1);
        return 0;
    }
    __sync_fetch_and_add(&share->count, 1);
    __sync_fetch_and_add(&total->count, 1);
    return tally;
}

static __always_inline void stamp(struct tally *tally) {
    __u64 now = bpf_ktime_get_ns();
    if (!tally->first) tally->first = now;
    tally->last = now;
}
