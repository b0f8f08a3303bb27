// Has more threads inside bind() at once than a kretprobe follows. Each waits there for the page that has its address.
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { THREADS = 40, PAGE = 65536 };

static void *call(void *address) {
    bind(socket(AF_INET, SOCK_STREAM, 0), address, 16);
    return 0;
}

int main(void) {
    char *pages = mmap(0, THREADS * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int faults = syscall(SYS_userfaultfd, 0);
    struct uffdio_register range = {{(unsigned long)pages, THREADS * PAGE}, UFFDIO_REGISTER_MODE_MISSING};
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(faults, UFFDIO_REGISTER, &range)) return perror("userfaultfd"), 1;
    pthread_t threads[THREADS];
    struct uffd_msg fault;
    for (int index = 0; index < THREADS; index++) {
        pthread_create(threads + index, 0, call, pages + index * PAGE);
        if (read(faults, &fault, sizeof fault) < 0) return perror("read"), 1;
    }
    close(faults);
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], 0);
}
