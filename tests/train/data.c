#include "tests/support.h"
#include <unistd.h>
#include <zlib.h>

typedef struct {
    const char *text, *wanted;
    fg_data_options options;
} Case;

static const char *text_file(const char *text) {
    return write_file("log", text, strlen(text));
}

static const fg_data *load(const char *path, fg_data_options options) {
    fg_context *fg = open_backend(CPU_F32);
    const fg_data *data = fg_data_load(fg, path, options);
    ck_assert_msg(data, "%s", fg_error(fg));
    return data;
}

// "user:item,item;user:item;"
static const char *histories_of(const fg_data *data) {
    char *text = test_memory(256, 1), *at = text;
    for (int64_t user = 0; user < data->users; user++) {
        at += sprintf(at, "%s:", data->user_ids[user]);
        for (int64_t event = data->user_starts[user]; event < data->user_starts[user + 1]; event++)
            at += sprintf(at, "%s,", data->item_ids[data->event_items[event]]);
        at[-1] = ';';
    }
    return text;
}

static const char *histories_in(const char *path) {
    return histories_of(load(path, (fg_data_options){0}));
}

static void expect_histories(const Case *cases, size_t bytes) {
    for (const Case *c = cases; c < cases + bytes / sizeof *c; c++) {
        const char *got = histories_of(load(text_file(c->text), c->options));
        ck_assert_msg(strcmp(got, c->wanted) == 0, "%s\ngave %s", c->text, got);
    }
}

static void expect_refusal(const char *path, fg_data_options options, const char *message) {
    fg_context *fg = open_backend(CPU_F32);
    ck_assert_msg(!fg_data_load(fg, path, options), "read, but wanted '%s'", message);
    expect_error(fg, message);
}

START_TEST(each_form_reads_alike) {
    static const char same[] = "7:007,0,7;07:0;";
    static const Case cases[] = {
        {"7 007 0 7\n\n07 0\n", same},
        {"7,007,0,7\r07,0,,\r", same},
        {"7\t007 0 7\n07\t0\n", same, {.layout = "sequences"}},
        {"user,items\n7,\"007,0,7\"\n07,0\n", same},
        {"7\t0\t3\t20\n07\t0\t1\t1\n7\t7\t3\t30\n7\t007\t3\t10", same},
        {"Our clicks,,\n\n7,0,20\n07,0,11\n7,7,30\n7,007,12\n", same},
        {"7::0::3::20\n07::0::1::1\n7::7::3::30\n7::007::3::10\n", same},
        {"7|0|20\n07|0|11\n7|7|30\n7|007|12\n", same},
        {"7  007\n 7 0 \n07\t0\n7 7\n", same},
        {"7,0,1600000002,5\n07,0,1600000000,5\n7,7,1600000003,1\n7,007,1600000001,2\n", same},
        {"\xEF\xBB\xBFuserId,movieId,rating,timestamp\r\n7,007,4.5,1\r\n7, 0 "
         ",4,2\r\n7,7,4,3\r\n07,0,4,1\r\n",
         same},
        {"user_id:token\titem_id:token\ttimestamp:float\n7\t7\t3\n7\t0\t2\n7\t007\t1\n07\t0\t0\n",
         same},
        {"User item ratings, 2020\n\nTIME;Rating;Item "
         "ID;USER\n3;4,5;7;7\n;;;\n1;1;007;7\n2;1;0;7\n1;1;0;07\n",
         same},
        {",user,item,note\n0,\"7\", \"007\",\"a,\"\"b\"\"\nc\"\n1,7,0,\n2,7,7,\"x\" y\n3,07,0,\n",
         same},
        {"user item\n7 007\n7 0\nuser item\n7 7\n07 0\n", same},
        {"{\"item\": \"007\", \"user\": 7, \"ts\": 1, \"x\": {\"user\": "
         "[\"}\"]}}\n{\"ts\":3,\"user\":\"7\",\"item\":7}\n\n"
         "{\"user\":7,\"item\":\"\\u0030\",\"ts\":2}\n{\"user\":\"07\",\"item\":0,\"ts\":2}\n",
         same},
        {"{\"user\": 7, \"items\": [\"007\", 0, 7]}\n{\"user\": \"07\", \"items\": [0]}\n", same},
        {"a;b;c\n3;7;7\n1;7;007\n2;7;0\n1;07;0\n",
         same,
         {.user_col = "b", .item_col = "C", .time_col = "1"}},
        {"x,007,7,9,9\nx,0,7,8,8\nx,7,7,7,7\nx,0,07,6,6\n",
         same,
         {.user_col = "3", .item_col = "2", .time_col = "none"}},
    };
    expect_histories(cases, sizeof cases);
}

START_TEST(ids_are_text) {
    static const Case cases[] = {
        {"u song time\nv book\n", "u:song,time;v:book;", {.layout = "sequences"}},
        {"u,caf\xE9 \x80\nu,\"a, \"\"b\"\"\"\n", "u:café €,a, \"b\";"},
        {"{\"user\":1.0,\"item\":12345678901234567890123}\n{\"user\":1,\"item\":"
         "\"\\ud83d\\ude00\"}",
         "1.0:12345678901234567890123;1:😀;"},
    };
    expect_histories(cases, sizeof cases);
    static const char little[] = "\xFF\xFEu\0 \0\xE9\0 \0\x3D\xD8\x00\xDE\r\0\n\0v\0 \0x\0";
    static const char big[] = "\0u\0 \0\xE9\0 \xD8\x3D\xDE\x00\0\n\0v\0 \0x";
    ck_assert_str_eq(histories_in(write_file("a", little, sizeof little - 1)), "u:é,😀;v:x;");
    ck_assert_str_eq(histories_in(write_file("a", big, sizeof big - 1)), "u:é,😀;v:x;");
    expect_refusal(write_file("a", little, 12), (fg_data_options){0}, "a:1: this is not text");
}

START_TEST(times_are_exact_and_ties_keep_file_order) {
    static const Case cases[] = {
        {"1::a::5::978300762\n2::9::1::5\n1::b::5::978300761\n2::3::1::5\n1::c::5::978300760\n2::5:"
         ":1::5",
         "1:c,b,a;2:9,3,5;"},
        {"u,c,1600000000000000003\nu,a,1600000000000000001\nu,b,1600000000000000002\n", "u:a,b,c;"},
        {"u,c,1600000000.000000002\nu,a,1.6e9\nu,b,1600000000.000000001\n", "u:a,b,c;"},
        {"u,c,20\nu,b,-1.25\nu,a,-1.5\n", "u:a,b,c;"},
        {"u,c,2020-01-01T00:00:00-01:00\nu,b,2020-01-01 00:30Z\nu,a,2020-01-01T05:00+0530\n",
         "u:a,b,c;"},
        {"u,b,1/2/2020\nu,a,2/1/2020\nu,c,13/2/2020\n", "u:a,b,c;"},
        {"u,a,1/2/2020\nu,b,2/1/2020\nu,c,2/13/2020\n", "u:a,b,c;"},
        {"u,b,3/4/2020\nu,a,4/3/2020\n", "u:a,b;", {.time_format = "dmy"}},
        {"u,b,3/4/20\nu,a,4/3/20\n", "u:b,a;", {.time_format = "mdy"}},
    };
    expect_histories(cases, sizeof cases);
}

// `date -u -d @1600000000` is 13 September 2020, 12:26:40.
START_TEST(a_moment_has_many_spellings) {
    static const char *const spellings[] = {"1600000000",
                                            "1600000000.9",
                                            "1600000000999",
                                            "1600000000999999",
                                            "1600000000999999999",
                                            "1.6E+12",
                                            "2020-09-13T12:26:40Z",
                                            "2020-09-13 17:56:40.5+05:30",
                                            "2020-09-13T04:26:40-08",
                                            "20200913T122640Z",
                                            "20200913122640",
                                            "2020/9/13 12:26:40 UTC",
                                            "13.09.2020 12:26:40",
                                            "9/13/2020 12:26:40 PM",
                                            "13 Sep 2020 12:26:40",
                                            "September 13, 2020, 12:26:40"};
    fg_context *fg = open_backend(CPU_F32);
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        ck_assert_msg(fg_parse_time(fg, spellings[i], NULL) == 1600000000, "%s", spellings[i]);
    ck_assert_int_eq(fg_parse_time(fg, "2000-02-29 12:00 AM", NULL), 951782400);
    ck_assert_int_eq(fg_parse_time(fg, "20000229", NULL), 951782400);
    ck_assert_int_eq(fg_parse_time(fg, "1900-03-01", NULL), -2203891200);
    ck_assert_int_eq(fg_parse_time(fg, "-1500", "ms"), -2);
}

START_TEST(what_is_left_out_is_counted) {
    // Without the low rating, c has one event; without that, so has w; and then so has d.
    const char *path = text_file("Title\nuser,item,rating\nu,a,5\nu,b,3\nv,a,4\nv,b,4\n\nNA,a,5\nv,"
                                 ",5\nw,c,5\nw,d,5\nv,d,5\nu,c,2.5\nx,a\nx,a,good\n");
    const fg_data *data =
        load(path, (fg_data_options){.min_rating = 3, .k_core = 2, .skip_bad_rows = true});
    fg_left_out out = data->left_out;
    ck_assert_str_eq(histories_of(data), "u:a,b;v:a,b;");
    ck_assert(out.headings == 1 && out.blank_rows == 1 && out.missing_ids == 2 &&
              out.first_missing_line == 8 && out.bad_rows == 2);
    ck_assert(out.low_ratings == 1 && out.outside_core == 3 && out.users == 1 && out.items == 2);
    ck_assert_str_eq(out.first_bad_row, "line 14: expected 3 fields split by commas, but found 2");

    data = fg_data_with_items(open_backend(CPU_F32), data, (const char *[]){"z", "b"}, 2);
    ck_assert_str_eq(histories_of(data), "u:b;v:b;");
    ck_assert(data->event_items[0] == 1 && data->left_out.unknown_items == 2);
}

START_TEST(doubts_and_faults_are_named_with_their_line) {
    static const Case cases[] = {
        {"", "log: the file holds no events"},
        {"user,item\n", "log: the file holds no events"},
        {"\n<!DOCTYPE html>\n<p>a, b</p>\n", "log:1: this is a web page"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 1\n",
         "log:1: this is a Git LFS pointer"},
        {"1,2,3,4\n1,2,3\n", "log:2: expected 4 fields split by commas, but found 3"},
        {"1,2,3,4\n1,2,3,4,5\n", "log:2: expected 4"},
        {"1,2,3,4\n\n1,2,3,2020-01-01\n", "log:3: the time '2020-01-01' is a date, but"},
        {"user,item,time\nu,a,2021-02-29\n", "log:2: the time '2021-02-29' is not a day"},
        {"user,item,time\nu,a,\n", "log:2: the time '' is not in a known form"},
        {"u,a,1/1/2020\nu,b,3/4/2020\n", "log:2: '3/4/2020' could have the day or the month"},
        {"u,a,13/1/2020\nu,b,1/13/2020\n", "log:2: the time '1/13/2020' has the month first"},
        {"u,a,13/1/20\nu,b,14/1/20\n", "log:1: the time '13/1/20' has a year of two digits"},
        {"u,a,1600000000000\nu,b,1600000001\n", "log:2: this time is hundreds of times smaller"},
        {"session_id,user_id,item_id\n1,5,a\n2,NA,a\n2,,b\n",
         "log:3: the user column 'user_id' is empty or NA in 2 of 3"},
        {"who,item\nu,a\n", "log:1: no column is known as the user among who, item"},
        {"p,q\n1,2\n1,3\n", "log:1: no column is known as the user"},
        {"user,item\nu,a\n", "log:1: there is no time column 'when'", {.time_col = "when"}},
        {"user,item,item\nu,a,b\n", "log:1: two columns are named 'item'"},
        {"user,item,seen\nu,a,2020-01-01\n", "log:1: column 3, 'seen', seems to hold times"},
        {"u,a,5\nu,b,3\n", "log:1: column 3 could hold ratings or times"},
        {"u,a,5,6,7\nu,b,3,4,5\n", "log:1: with no header, the columns are in doubt"},
        {"u 11 12 13\nv 14 15 16\n", "log:1: no user has a second line"},
        {"u,a\nu,b\n", "log:1: --min-rating needs ratings", {.min_rating = 3}},
        {"u,a\nu,b\n", "no events in the --k-core", {.k_core = 2}},
        {"user,item\nu,a\nu,\"b\nu,c\n", "log:3: a quote is never closed"},
        {"user,item\nu,\"a\tb\"\n", "log:2: the item 'a?b' holds a tab"},
        {"u,é\nu,\xE9\n", "log:2: this line's encoding is Latin-1, but earlier ones are UTF-8"},
        {"{\"user\":1,\"item\":2}\n{\"user\":1,\"item\":3\n",
         "log:2: the line is not one whole JSON object"},
        {"{\"user\":1,\"item\":2}\n{\"user\":1,\"item\":3,\"ts\":4}\n", "log:1: the time ''"},
        {"// note\n{\"user\":1,\"item\":2}\n", "log:1: the line is not one whole JSON"},
        {"Clicks of 2020\n1 2 3\n2 3 4 5\n", "log:1: no column is known as the user"},
        {"user,item\nu\nu,\"b\nu,c\n", "log:3: a quote is never closed", {.skip_bad_rows = true}},
        {"user,item\nu,\"b\nu,c\"\n", "log:2: the item 'b?u,c'", {.skip_bad_rows = true}},
        {"1 2 3\n2 3 4 5\n4,5,6\n", "log:3: expected a user and then their items"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect_refusal(text_file(cases[i].text), cases[i].options, cases[i].wanted);
}

START_TEST(limits_are_stated) {
    size_t bytes = (16 << 20) + 1;
    char *text = memset(test_memory((int64_t)bytes, 1), 'x', bytes);
    expect_refusal(write_file("log", text, bytes), (fg_data_options){0},
                   "log:1: the line is over the limit of 16 MiB");
    text[1] = ',';
    expect_refusal(write_file("log", text, 2 + 4097), (fg_data_options){0},
                   "is over the limit of 4096 bytes");
}

// Long enough for many chunks, and for the tables to grow. Event i is user i % USERS's, and the
// file runs backwards in time.
START_TEST(a_large_gzip_is_read_unless_it_is_cut_short) {
    enum { USERS = 700, EVENTS = 21000 };
    const char *path = test_path("log.gz");
    gzFile file = gzopen(path, "wb1");
    for (int i = 0; i < EVENTS; i++)
        gzprintf(file, "u%d,a long id %d,%d\r\n", i % USERS, i, EVENTS - i);
    gzclose(file);
    const fg_data *data = load(path, (fg_data_options){0});
    ck_assert(data->users == USERS && data->items == EVENTS && data->left_out.blank_rows == 0);
    for (int event = 0, each = EVENTS / USERS; event < EVENTS; event++) {
        char wanted[32];
        sprintf(wanted, "a long id %d", event / each + (each - 1 - event % each) * USERS);
        if (strcmp(data->item_ids[data->event_items[event]], wanted) != 0)
            ck_abort_msg("%s", wanted);
    }
    ck_assert_int_eq(truncate(path, 100000), 0);
    expect_refusal(path, (fg_data_options){0}, "the gzip data is cut short");
}

// Row n is user n % 97 and item n, each row earlier than the last, so each history counts down in
// steps of 97.
START_TEST(a_long_log_reads_alike_on_any_threads) {
    enum { ROWS = 100000, USERS = 97 };
    char *text = test_memory(ROWS, 40), *at = stpcpy(text, "user,item,time\n");
    for (int n = 0; n < ROWS; n++)
        at += sprintf(at, "u%d,long-item-%d,%d\n", n % USERS, n, ROWS - n);
    const char *path = write_file("long.csv", text, (size_t)(at - text));
    for (int threads = 1; threads <= 2; threads++) {
        const fg_data *data = fg_data_load(open_with((fg_config){"cpu", .threads = threads}), path,
                                           (fg_data_options){0});
        ck_assert(data && data->users == USERS && data->items == ROWS && data->events == ROWS);
        ck_assert_str_eq(data->item_ids[ROWS - 1], "long-item-99999");
        int64_t wrong = 0;
        for (int64_t user = 0; user < USERS; user++)
            for (int64_t event = data->user_starts[user], end = data->user_starts[user + 1];
                 event < end; event++)
                wrong += data->event_items[event] != user + USERS * (end - 1 - event);
        ck_assert_int_eq(wrong, 0);
    }
    at = stpcpy(at, "u1,x\n");
    fg_context *fg = open_backend(CPU_F32);
    fg_data_load(fg, write_file("long.csv", text, (size_t)(at - text)), (fg_data_options){0});
    expect_error(fg, "long.csv:100002: expected 3 fields");
}

void train_data_tests(Tests *tests) {
    add_on_cpu(tests, a_long_log_reads_alike_on_any_threads);
    add_on_cpu(tests, each_form_reads_alike);
    add_on_cpu(tests, ids_are_text);
    add_on_cpu(tests, times_are_exact_and_ties_keep_file_order);
    add_on_cpu(tests, a_moment_has_many_spellings);
    add_on_cpu(tests, what_is_left_out_is_counted);
    add_on_cpu(tests, doubts_and_faults_are_named_with_their_line);
    add_on_cpu(tests, limits_are_stated);
    add_on_cpu(tests, a_large_gzip_is_read_unless_it_is_cut_short);
}
