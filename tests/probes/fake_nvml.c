/* Stands in for NVIDIA's driver library, under the real nvidia-ml-py.
 * There are four GPUs, and GPU n draws 100 (n + 1) W. GPU 3 is too hot. */
#include <stdio.h>

enum { OK, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, GPUS = 4 };
typedef unsigned long long u64;
typedef struct { unsigned version; u64 total, reserved, free, used; } memory_v2;
static unsigned numbers[GPUS] = {0, 1, 2, 3};

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = GPUS; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned **gpu) {
    if (index >= GPUS) return INVALID_ARGUMENT;
    *gpu = &numbers[index];
    return OK;
}
int nvmlDeviceGetUUID(unsigned *gpu, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%u0aa-bbcc", *gpu);
    return OK;
}
int nvmlDeviceGetPowerUsage(unsigned *gpu, unsigned *milliwatts) {
    *milliwatts = 100000 * (*gpu + 1);
    return OK;
}
int nvmlDeviceGetClockInfo(unsigned *gpu, int clock, unsigned *mhz) {
    *mhz = clock == 1 ? 1965 : clock == 2 ? 3996 : 1;
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(unsigned *gpu, memory_v2 *bytes) {
    bytes->used = 70000ULL << 20;
    return OK;
}
int nvmlDeviceGetUtilizationRates(unsigned *gpu, void *rates) { return NOT_SUPPORTED; }
int nvmlDeviceGetTemperature(unsigned *gpu, int sensor, unsigned *celsius) {
    *celsius = 60 + 10 * *gpu;
    return OK;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(unsigned *gpu, u64 *reasons) {
    *reasons = *gpu == 3 ? 0x20 : *gpu == 1 ? 0x4 : 0x1;
    return OK;
}
