// Takes the place of cuda_device.cu in a build without CUDA.
#include "device.h"

const Device *fg_cuda_device(const char **reason) {
    *reason = "this build has no CUDA support";
    return NULL;
}
