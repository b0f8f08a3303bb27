// refuse_bind CGROUP PORT: fails that cgroup's IPv4 binds to PORT with EADDRINUSE, as Cilium does for a NodePort.
// The program stays until the cgroup is removed.
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count != 3) return 2;
    struct bpf_insn program[] = {
        {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, offsetof(struct bpf_sock, src_port), 0},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1},
        {BPF_JMP | BPF_JNE | BPF_K, BPF_REG_2, 0, 3, atoi(arguments[2])},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_1, 0, 0, -EADDRINUSE},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_set_retval},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    static union bpf_attr load, attach;
    load.prog_type = BPF_PROG_TYPE_CGROUP_SOCK;
    load.expected_attach_type = attach.attach_type = BPF_CGROUP_INET4_POST_BIND;
    load.insns = (unsigned long)program, load.insn_cnt = sizeof program / sizeof *program;
    load.license = (unsigned long)"Dual MIT/GPL";
    int loaded = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    if (loaded < 0) return perror("the kernel refuses the program"), 1;
    attach.attach_bpf_fd = loaded, attach.target_fd = open(arguments[1], O_RDONLY);
    if (syscall(SYS_bpf, BPF_PROG_ATTACH, &attach, sizeof attach)) return perror("the kernel refuses to attach it"), 1;
}
