// Without libFuzzer, a target runs once on each file that it is given.
#include "input.h"
#include <stdio.h>

int main(int argc, char **argv) {
    static uint8_t bytes[1 << 16];
    require(argc > 1, "there are inputs");
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        require(file != NULL, argv[i]);
        LLVMFuzzerTestOneInput(bytes, fread(bytes, 1, sizeof bytes, file));
        fclose(file);
    }
    return 0;
}
