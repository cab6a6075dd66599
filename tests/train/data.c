#include "tests/support.h"
#include <unistd.h>
#include <zlib.h>

// "user:item,item;user:item;"
static const char *histories_in(const char *path) {
    fg_context *fg = open_backend(CPU_F32);
    const fg_data *data = fg_data_load(fg, path);
    ck_assert_msg(data, "%s", fg_error(fg));
    char *text = test_memory(256, 1), *at = text;
    for (int64_t user = 0; user < data->users; user++) {
        at += sprintf(at, "%s:", data->user_ids[user]);
        for (int64_t event = data->user_starts[user]; event < data->user_starts[user + 1]; event++)
            at += sprintf(at, "%s,", data->item_ids[data->event_items[event]]);
        at[-1] = ';';
    }
    return text;
}

static const char *text_file(const char *name, const char *text) {
    return write_file(name, text, strlen(text));
}

START_TEST(times_are_exact_and_ties_keep_file_order) {
    const char *path =
        text_file("ratings.dat", "1::a::5::978300762\n2::9::1::5\n1::b::5::978300761\n"
                                 "2::3::1::5\n1::c::5::978300760\n2::5::1::5");
    ck_assert_str_eq(histories_in(path), "1:c,b,a;2:9,3,5;");
}

START_TEST(each_layout_reads_alike) {
    static const char *const files[][2] = {
        {"a.seq.txt", "7 007 0 7\n\n07 0\n"},
        {"u.data", "7\t0\t3\t20\n07\t0\t1\t1\n7\t7\t3\t30\n7\t007\t3\t10\n"},
        {"a.csv", "\xEF\xBB\xBFuserId,movieId,rating,timestamp\r\n7,007,4.5,1\r\n7, 0 "
                  ",4,2\r\n7,7,4,3\r\n07,0,4,1\r\n"},
        {"a.inter", "user_id:token\titem_id:token\trating:float\ttimestamp:"
                    "float\n7\t007\t1\t1\n7\t0\t1\t2\n7\t7\t1\t3\n07\t0\t1\t0\n"},
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        ck_assert_str_eq(histories_in(text_file(files[i][0], files[i][1])), "7:007,0,7;07:0;");
}

START_TEST(gzip_is_read_unless_it_is_cut_short) {
    const char *path = test_path("a.seq.txt.gz");
    gzFile file = gzopen(path, "wb");
    gzputs(file, "u 1 2 3\nv 3 2\n");
    gzclose(file);
    ck_assert_str_eq(histories_in(path), "u:1,2,3;v:3,2;");
    ck_assert_int_eq(truncate(path, 24), 0);
    fg_context *fg = open_backend(CPU_F32);
    ck_assert_ptr_null(fg_data_load(fg, path));
    expect_error(fg, "cut short");
}

START_TEST(what_cannot_be_read_is_named_with_its_line) {
    static const char *const cases[][3] = {
        {"a.csv", "", "a.csv: the file holds no events"},
        {"a.csv", "1,2,3,4\n1,2,3\n", "a.csv:2: expected user, item, rating and time"},
        {"a.csv", "1,2,3,4\n1,2,3,4,5\n", "a.csv:2: expected"},
        {"a.csv", "1,2,3,4\n\n1,2,3,2020-01-01\n", "a.csv:3: the fourth field must be a time"},
        {"a.csv", "item,user,rating,time\n1,2,3,4\n", "a.csv:1: "},
        {"a.csv", "1,,3,4\n", "a.csv:1: the user or the item is empty"},
        {"a.csv", "1,\"x\",3,4\n", "quoted fields"},
        {"a.csv", "1,caf\xE9,3,4\n", "a.csv:1: this is not UTF-8"},
        {"a.seq.txt", "1 2 3\r4 5 6\r", "LF or CRLF"},
        {"a.seq.txt", "1 2 3\n4,5,6\n", "a.seq.txt:2: expected a user and then their items"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fg_context *fg = open_backend(CPU_F32);
        ck_assert_ptr_null(fg_data_load(fg, text_file(cases[i][0], cases[i][1])));
        expect_error(fg, cases[i][2]);
    }
}

void train_data_tests(Tests *tests) {
    add_on_cpu(tests, times_are_exact_and_ties_keep_file_order);
    add_on_cpu(tests, each_layout_reads_alike);
    add_on_cpu(tests, gzip_is_read_unless_it_is_cut_short);
    add_on_cpu(tests, what_cannot_be_read_is_named_with_its_line);
}
