// The readers take paths, so a fuzz target puts its input in a file that lives in memory.
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include <fusegrad/fusegrad.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

const char *path_holding(const uint8_t *bytes, size_t count);

// Aborts, which libFuzzer reports, unless the condition holds.
void require(bool condition, const char *what);

#endif
