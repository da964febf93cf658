/* Prints libpfm4's register values for each event named on standard input, or an empty line. */
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <inttypes.h>

int main(void) {
    char name[512];
    if (pfm_initialize() != PFM_SUCCESS)
        return 1;
    while (scanf("%511s", name) == 1) {
        uint64_t codes[8];
        pfm_pmu_encode_arg_t event = {.codes = codes, .count = 8, .size = sizeof event};
        if (pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &event) == PFM_SUCCESS)
            for (int at = 0; at < event.count; at++)
                printf("%" PRIu64 " ", codes[at]);
        puts("");
    }
    return 0;
}
