// Workloads of a size that actor.c cannot reach.
//
//   hold PROTO FIRST COUNT ADDR...   keep COUNT ports from FIRST on each address
//   flood FIRST COUNT                for ever: bind each of these TCP ports, without pause
//   lose PORT FILE                   fail to bind, add the time of that to FILE, and exit 1
//   restart PORT COUNT               run a server COUNT times over; exit 1 if a bind fails
//   calls                            print the nanoseconds that getppid takes
//   connects [RATE]                  print those of a connect, accept and close on loopback; or for ever make RATE of them a second
//   drops ADDR PORT [full]           print those of a datagram to a closed port, or to a socket with no room
//   scan ADDR                        for ever: try each TCP and UDP port, and print the seconds of each pass
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Under the lowest limit on open files.
enum { PORTS_PER_PROCESS = 1000 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static struct sockaddr_in address_of(const char *host, int port) {
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = inet_addr(host)};
}

static int bind_to(int fd, const char *host, int port) {
    struct sockaddr_in address = address_of(host, port);
    return bind(fd, (void *)&address, sizeof address);
}

static int serve(int type, const char *host, int port) {
    int fd = socket(AF_INET, type, 0);
    return bind_to(fd, host, port) || (type == SOCK_STREAM && listen(fd, 1));
}

static int hold(int type, int first, int count, char **hosts) {
    for (; *hosts; hosts++)
        for (int start = first; start < first + count; start += PORTS_PER_PROCESS) {
            if (fork()) continue;
            for (int port = start; port < start + PORTS_PER_PROCESS && port < first + count; port++)
                if (serve(type, *hosts, port)) return perror("cannot take port"), 1;
            pause();
        }
    wait(NULL);
    return 1;
}

static int restart(int port, int count) {
    int failures = 0, status;
    for (int run = 0; run < count; run++) {
        if (!fork()) _exit(serve(SOCK_STREAM, "127.0.0.1", port) || usleep(run % 10 * 100));
        wait(&status);
        failures += status != 0;
    }
    printf("%d of %d binds failed\n", failures, count);
    return failures > 0;
}

static int sender;
static struct sockaddr_in target;
static void call_getppid(void) { syscall(SYS_getppid); }
static void send_datagram(void) { sendto(sender, "", 0, 0, (void *)&target, sizeof target); }

static int scan(const char *host) {
    for (sender = socket(AF_INET, SOCK_DGRAM, 0);; fflush(stdout)) {
        double start = seconds();
        for (int port = 1; port < 65536; port++) {
            int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
            target = address_of(host, port);
            connect(fd, (void *)&target, sizeof target);
            close(fd);
            send_datagram();
        }
        printf("%.1f\n", seconds() - start);
    }
}

// The quickest of many short runs, since other work only ever adds time.
static int time_of(void (*work)(void), int calls) {
    double best = 1;
    for (int run = 0; run < 200; run++) {
        double start = seconds();
        for (int call = 0; call < calls; call++) work();
        double took = (seconds() - start) / calls;
        if (took < best) best = took;
    }
    printf("%.1f\n", best * 1e9);
    return 0;
}

static int listener;

// Five system calls. The server closes first, so that TIME_WAIT holds none of the client's ports.
static void connect_once(void) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (void *)&target, sizeof target)) exit((perror("cannot connect"), 1));
    close(accept(listener, NULL, NULL));
    close(fd);
}

static int connects(int rate) {
    socklen_t size = sizeof target;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind_to(listener, "127.0.0.1", 0) || listen(listener, 4096) || getsockname(listener, (void *)&target, &size)) return 1;
    if (!rate) return time_of(connect_once, 300);
    double start = seconds();
    for (long made = 0;; usleep(1000))
        for (; made < (seconds() - start) * rate; made++) connect_once();
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "hold") && argc > 5) return hold(strcmp(argv[2], "tcp") ? SOCK_DGRAM : SOCK_STREAM, atoi(argv[3]), atoi(argv[4]), argv + 5);
    if (!strcmp(mode, "restart") && argc == 4) return restart(atoi(argv[2]), atoi(argv[3]));
    if (!strcmp(mode, "calls")) return time_of(call_getppid, 20000);
    if (!strcmp(mode, "connects")) return connects(argc > 2 ? atoi(argv[2]) : 0);
    if (!strcmp(mode, "scan") && argc == 3) return scan(argv[2]);
    if (!strcmp(mode, "drops") && argc > 3) {
        sender = socket(AF_INET, SOCK_DGRAM, 0), target = address_of(argv[2], atoi(argv[3]));
        return (argc > 4 && serve(SOCK_DGRAM, argv[2], atoi(argv[3]))) || time_of(send_datagram, 20000);
    }
    if (!strcmp(mode, "lose") && argc == 4) {
        double before = seconds();
        int has_lost = serve(SOCK_STREAM, "0.0.0.0", atoi(argv[2]));
        FILE *stamps = fopen(argv[3], "a");
        return !stamps || fprintf(stamps, "%.6f\n", before) < 0 ? 2 : has_lost;
    }
    if (!strcmp(mode, "flood") && argc == 4) {
        int fd = socket(AF_INET, SOCK_STREAM, 0), first = atoi(argv[2]), count = atoi(argv[3]);
        for (int turn = 0; bind_to(fd, "0.0.0.0", first + turn); turn = (turn + 1) % count) continue;
        fprintf(stderr, "a port was free\n");
    }
    return 2;
}
