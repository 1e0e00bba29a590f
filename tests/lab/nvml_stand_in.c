/* What Slurm asks NVML, answered for two A100s. The first is in three MIG slices, and this
 * driver calls the largest 3g.39gb. A handle is 1 or 2 for a card, and 10 up for a slice. */
#include <stdio.h>
#include <string.h>

#define NOT_SUPPORTED 3
#define NOT_FOUND 6
#define ANSWER(name, value) int name(long h, unsigned *out) { *out = (value); return 0; }
#define REFUSE(name) int name(void) { return NOT_SUPPORTED; }

static const char *slices[] = {"3g.39gb", "2g.20gb", "1g.10gb"};

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "not simulated"; }
int nvmlSystemGetDriverVersion(char *out, unsigned n) { return !strcpy(out, "550.163.01"); }
int nvmlSystemGetNVMLVersion(char *out, unsigned n) { return !strcpy(out, "12.550.163.01"); }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long *h) { *h = i + 1; return 0; }
int nvmlDeviceGetUUID(long h, char *out, unsigned n) {
    return !snprintf(out, n, "%s-%ld", h < 10 ? "GPU" : "MIG", h);
}
int nvmlDeviceGetName(long h, char *out, unsigned n) {
    return !snprintf(out, n, "NVIDIA A100-SXM4-80GB%s%s", h < 10 ? "" : " MIG ",
                     h < 10 ? "" : slices[h - 10]);
}
int nvmlDeviceGetPciInfo_v3(long h, char *info) {
    memset(info, 0, 68);
    sprintf(info, "0000:0%ld:00.0", h);
    sprintf(info + 36, "00000000:0%ld:00.0", h);
    return 0;
}
int nvmlDeviceGetCpuAffinity(long h, unsigned n, unsigned long *set) { set[0] = 3; return 0; }
int nvmlDeviceGetMigMode(long h, unsigned *now, unsigned *next) { *now = *next = h == 1; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(long h, unsigned i, long *slice) {
    *slice = 10 + i;
    return i < 3 ? 0 : NOT_FOUND;
}
ANSWER(nvmlDeviceGetMinorNumber, h - 1)
ANSWER(nvmlDeviceGetMaxMigDeviceCount, 7)
ANSWER(nvmlDeviceGetGpuInstanceId, h - 9)
ANSWER(nvmlDeviceGetComputeInstanceId, 0)
REFUSE(nvmlDeviceGetApplicationsClock)
REFUSE(nvmlDeviceGetAttributes_v2)
REFUSE(nvmlDeviceGetComputeRunningProcesses_v3)
REFUSE(nvmlDeviceGetGraphicsRunningProcesses_v3)
REFUSE(nvmlDeviceGetNvLinkRemotePciInfo_v2)
REFUSE(nvmlDeviceGetNvLinkState)
REFUSE(nvmlDeviceGetProcessUtilization)
REFUSE(nvmlDeviceGetSupportedGraphicsClocks)
REFUSE(nvmlDeviceGetSupportedMemoryClocks)
REFUSE(nvmlDeviceResetApplicationsClocks)
REFUSE(nvmlDeviceSetApplicationsClocks)
