// fusegrad_tests cpu|gpu [SUITE]
#include "support.h"

enum { SKIPPED = 77 };

static bool has_gpu(void) {
    fg_context *fg = fg_open((fg_config){.device = "cuda"});
    bool found = !fg_error(fg);
    if (!found) printf("SKIPPED: %s\n", fg_error(fg));
    fg_close(fg);
    return found;
}

static Suite *make_suite(const NamedSuite *named, bool gpu) {
    Suite *suite = suite_create(named->name);
    Tests tests = {tcase_create(gpu ? "gpu" : "cpu"), gpu};
    tcase_add_checked_fixture(tests.cases, NULL, end_test);
    tcase_set_timeout(tests.cases, 300);
    named->add(&tests);
    suite_add_tcase(suite, tests.cases);
    return suite;
}

int main(int argc, char **argv) {
    bool gpu = argc > 1 && strcmp(argv[1], "gpu") == 0;
    if (gpu && !has_gpu()) return SKIPPED;
    SRunner *runner = srunner_create(NULL);
    for (const NamedSuite *named = suites; named->name; named++)
        if (argc < 3 || strcmp(argv[2], named->name) == 0)
            srunner_add_suite(runner, make_suite(named, gpu));
    if (gpu) srunner_set_fork_status(runner, CK_NOFORK); // CUDA does not survive a fork
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return !passed;
}
