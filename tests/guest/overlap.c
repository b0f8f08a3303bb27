// Fails 100,000 binds to port 4040, from four processes at once. A kernel that preempts them does so inside the tracer too.
#include <netinet/in.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROCESSES = 4, CALLS = 25000 };

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(4040)};
    for (int process = 0; process < PROCESSES; process++) {
        if (fork()) continue;
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        for (int call = 0; call < CALLS; call++) bind(fd, (void *)&address, sizeof address);
        return 0;
    }
    while (wait(0) > 0) continue;
}
