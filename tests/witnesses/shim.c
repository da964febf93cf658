/* Preloaded into PCM, to send what no file can catch to the simulated node: CPUID, CPU affinity, sleep,
 * and loads and stores through a mapping of /dev/mem. CPUID_SITES lists where the program has CPUID
 * instructions, in hexadecimal. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, TRAP_FLAG = 0x100, FAULT_WAS_A_WRITE = 2, MOST_MAPPINGS = 4096, NO_CPU = -1 };

static struct mapping {
    uintptr_t start, end;
    off_t physical;
    int file;
} mappings[MOST_MAPPINGS];
static _Atomic int mapping_count;

/* The access that is being stepped over. Threads take turns, since a page is open to all of them. */
static atomic_flag stepping = ATOMIC_FLAG_INIT;
static struct {
    uintptr_t address;
    off_t physical;
    size_t size;
    int file, is_store;
} pending;
static __thread int pinned_cpu = NO_CPU;

/* Read at the start, since later versions of PCM clear their environment. */
static int sample_seconds;
static const char *trigger;

static void require(int condition, const char *what) {
    if (!condition) {
        perror(what);
        _exit(99);
    }
}

static void protect(uintptr_t address, int protection) {
    require(mprotect((void *)(address & -(uintptr_t)PAGE), PAGE, protection) == 0, "mprotect");
}

int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *set) {
    (void)thread;
    memset(set, pinned_cpu == NO_CPU ? 0xFF : 0, size);
    if (pinned_cpu != NO_CPU) CPU_SET_S((size_t)pinned_cpu, size, set);
    return 0;
}

int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t *set) {
    (void)thread;
    pinned_cpu = NO_CPU;
    if (CPU_COUNT_S(size, set) == 1)
        for (pinned_cpu = 0; !CPU_ISSET_S((size_t)pinned_cpu, size, set);) pinned_cpu++;
    return 0;
}

static void answer_cpuid(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    char path[32];
    uint32_t words[4];
    snprintf(path, sizeof path, "/dev/cpu/%d/cpuid", pinned_cpu == NO_CPU ? 0 : pinned_cpu);
    int file = open(path, O_RDONLY);
    /* Where a leaf has no subleaves, ECX may hold anything. */
    off_t offset = (registers[REG_RCX] & 0xFF) << 32 | (uint32_t)registers[REG_RAX];
    require(pread(file, words, sizeof words, offset) == sizeof words, path);
    close(file);
    registers[REG_RAX] = words[0], registers[REG_RBX] = words[1];
    registers[REG_RCX] = words[2], registers[REG_RDX] = words[3];
    registers[REG_RIP] += 2;
}

/* Device memory becomes pages on which every access faults. */
void *mmap(void *hint, size_t length, int protection, int flags, int file, off_t physical) {
    struct stat given, memory;
    if (fstat(file, &given) || stat("/dev/mem", &memory) || given.st_ino != memory.st_ino ||
        given.st_dev != memory.st_dev)
        return mmap64(hint, length, protection, flags, file, physical);
    void *start = mmap64(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int slot = mapping_count++;
    require(slot < MOST_MAPPINGS, "too many mappings");
    mappings[slot] = (struct mapping){(uintptr_t)start, (uintptr_t)start + length, physical, file};
    return start;
}

/* Opens the page for one instruction, with the node's value in place if that is a load. */
static void begin_access(int signal, siginfo_t *info, void *context) {
    (void)signal;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t address = (uintptr_t)info->si_addr;
    int slot = mapping_count - 1;
    while (slot >= 0 && (address < mappings[slot].start || address >= mappings[slot].end)) slot--;
    require(slot >= 0, "a fault outside device memory");
    int has_rex_w = (*(uint8_t *)registers[REG_RIP] & 0xF8) == 0x48;
    while (atomic_flag_test_and_set(&stepping)) sched_yield();
    pending.address = address;
    pending.physical = mappings[slot].physical + (off_t)(address - mappings[slot].start);
    pending.size = has_rex_w ? 8 : 4;
    pending.file = mappings[slot].file;
    pending.is_store = (registers[REG_ERR] & FAULT_WAS_A_WRITE) != 0;
    protect(address, PROT_READ | PROT_WRITE);
    if (!pending.is_store) require(pread(pending.file, (void *)address, pending.size, pending.physical) > 0, "load");
    registers[REG_EFL] |= TRAP_FLAG;
}

static void end_access(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    if (pending.is_store)
        require(pwrite(pending.file, (void *)pending.address, pending.size, pending.physical) > 0, "store");
    protect(pending.address, PROT_NONE);
    atomic_flag_clear(&stepping);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

/* The sleep between two samples takes no time: the node runs its load instead. */
int nanosleep(const struct timespec *time, struct timespec *left) {
    if (time->tv_sec != sample_seconds) return clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
    char byte;
    require(read(open(trigger, O_RDONLY), &byte, 1) == 0, "trigger");
    return 0;
}

static int real_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    int (*real)(int, const struct sigaction *, struct sigaction *) = dlsym(RTLD_NEXT, "sigaction");
    return real(signal, action, old);
}

/* The program may not take over the faults. */
int sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    return signal == SIGSEGV ? 0 : real_sigaction(signal, action, old);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    real_sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
}

__attribute__((constructor)) static void start(void) {
    sample_seconds = atoi(getenv("SAMPLE_SECONDS"));
    trigger = getenv("TRIGGER");
    handle(SIGILL, answer_cpuid);
    handle(SIGSEGV, begin_access);
    handle(SIGTRAP, end_access);
    /* In this process's memory, CPUID (0F A2) becomes UD2 (0F 0B). */
    char *sites = getenv("CPUID_SITES");
    for (uintptr_t site; (site = strtoul(sites, &sites, 16));) {
        uintptr_t second_byte = _r_debug.r_map->l_addr + site + 1;
        protect(second_byte, PROT_READ | PROT_WRITE | PROT_EXEC);
        *(uint8_t *)second_byte = 0x0B;
    }
}
