// The least that a scan can cost: the four listener dumps of each namespace, with no parsing.
//
//   floor PID...    prints the microseconds of processor time for these processes' network namespaces
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void dump(int diag, int family, int protocol) {
    static union { struct nlmsghdr first; char bytes[32768]; } reply;
    struct { struct nlmsghdr header; struct inet_diag_req_v2 body; } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = family, .sdiag_protocol = protocol, .idiag_states = 1 << (protocol == IPPROTO_TCP ? TCP_LISTEN : TCP_CLOSE)},
    };
    send(diag, &request, sizeof request, 0);
    for (int left; (left = recv(diag, &reply, sizeof reply, 0)) > 0;)
        for (struct nlmsghdr *message = &reply.first; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left))
            if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
}

int main(int argc, char **argv) {
    long start = microseconds();
    for (int i = 1; i < argc; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%s/ns/net", argv[i]);
        int namespace = open(path, O_RDONLY);
        if (setns(namespace, CLONE_NEWNET)) return perror(path), 1;
        int diag = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
        for (int turn = 0; turn < 4; turn++) dump(diag, turn & 1 ? AF_INET6 : AF_INET, turn & 2 ? IPPROTO_UDP : IPPROTO_TCP);
        close(diag);
        close(namespace);
    }
    printf("%ld\n", microseconds() - start);
}
