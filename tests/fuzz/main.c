/* libFuzzer's entry. CHIRPLINE_FUZZ names the target. */
#include "targets.h"

#include <sys/prctl.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzz_target *target;
    if (!target) {
        const char *name = getenv("CHIRPLINE_FUZZ");
        insist(name && (target = fuzz_find(name)));
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* zeroing huge pages would take most of the time */
    }
    target(data, size);
    return 0;
}
