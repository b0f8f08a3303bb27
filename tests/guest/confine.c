// confine MASK COMMAND...: runs it as containerd would, with only those capabilities and 64 KiB of locked memory.
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count < 3) return 2;
    unsigned long long kept = strtoull(arguments[1], 0, 0);
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){65536, 65536});
    for (int capability = 0; capability < 64; capability++)
        if (!(kept >> capability & 1)) prctl(PR_CAPBSET_DROP, capability);
    execvp(arguments[2], arguments + 2);
    perror(arguments[2]);
    return 1;
}
