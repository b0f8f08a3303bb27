// Makes TCP calls of each outcome on loopback, in the guest: 2 that connect, 3 refused, 4 unanswered, 1 unreachable and 5 with no source port.
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { FULL = 7200, CLOSED = 7201, OPEN = 7202, IP_HEADER = 20, QUOTED = IP_HEADER + 8 };

static struct sockaddr_in at(int port) { return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

static void serve(int port, int backlog) {
    struct sockaddr_in address = at(port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (void *)&address, sizeof address) || listen(fd, backlog)) perror("cannot listen");
}

static int dial(int port, int flags) {
    struct sockaddr_in address = at(port);
    int fd = socket(AF_INET, SOCK_STREAM | flags, 0);
    connect(fd, (void *)&address, sizeof address);
    return fd;
}

// Answers the next SYN as a router would that cannot reach the host.
static void dial_unreachable(void) {
    unsigned short error[4 + QUOTED / 2] = {htons(0x0301)};
    unsigned sum = 0;
    struct sockaddr_in self = at(0);
    int tap = socket(AF_INET, SOCK_RAW, IPPROTO_TCP), fd = dial(FULL, SOCK_NONBLOCK);
    recv(tap, error + 4, QUOTED, 0);
    for (size_t word = 0; word < sizeof error / 2; word++) sum += error[word];
    sum = (sum & 0xffff) + (sum >> 16);
    error[1] = ~(sum + (sum >> 16));
    sendto(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), error, sizeof error, 0, (void *)&self, sizeof self);
    poll(&(struct pollfd){fd, POLLOUT}, 1, 5000);
    close(fd);
}

static void set_range(const char *range) {
    FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "w");
    fputs(range, file);
    fclose(file);
}

int main(void) {
    // A backlog of 0 takes one connection, and then drops each SYN.
    serve(FULL, 0);
    dial(FULL, 0);
    for (int call = 0; call < 3; call++) close(dial(CLOSED, 0));
    for (int call = 0; call < 4; call++) close(dial(FULL, SOCK_NONBLOCK));
    dial_unreachable();
    serve(OPEN, 8);
    set_range("49700 49700");
    dial(OPEN, 0);
    for (int call = 0; call < 5; call++) close(dial(OPEN, 0));
    set_range("32768 60999");
}
