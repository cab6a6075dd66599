// fusegrad_tests cpu|gpu [SUITE]
#include "support.h"

enum { SKIPPED = 77 };

// Says why not if the tests cannot run without it.
static bool has_gpu(const char *level, bool needed) {
    fg_context *fg = fg_open((fg_config){.device = "cuda", .gpu_level = level});
    bool found = !fg_error(fg);
    if (!found && needed) printf("SKIPPED: %s\n", fg_error(fg));
    fg_close(fg);
    return found;
}

static Suite *make_suite(const NamedSuite *named, bool gpu, bool hopper) {
    Suite *suite = suite_create(named->name);
    Tests tests = {tcase_create(gpu ? "gpu" : "cpu"), gpu, hopper};
    tcase_add_checked_fixture(tests.cases, NULL, end_test);
    tcase_set_timeout(tests.cases, 300);
    named->add(&tests);
    suite_add_tcase(suite, tests.cases);
    return suite;
}

int main(int argc, char **argv) {
    bool gpu = argc > 1 && strcmp(argv[1], "gpu") == 0;
    bool needs_hopper = argc > 2 && strncmp(argv[2], "hopper/", strlen("hopper/")) == 0;
    if (gpu && !has_gpu(needs_hopper ? "hopper" : NULL, true)) return SKIPPED;
    bool hopper = gpu && has_gpu("hopper", false);
    SRunner *runner = srunner_create(NULL);
    for (const NamedSuite *named = suites; named->name; named++)
        if (argc < 3 || strcmp(argv[2], named->name) == 0)
            srunner_add_suite(runner, make_suite(named, gpu, hopper));
    if (gpu) srunner_set_fork_status(runner, CK_NOFORK); // CUDA does not survive a fork
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return !passed;
}
