/* What the C tests share. Each program runs the entry that its argument names, or lists its cases. */
#define _GNU_SOURCE
#include <dragonmp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOREVER DRAGONMP_FOREVER
#define BRIEFLY 0.002
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline void check(int ok, const char *what, const char *file, int line) {
    if (!ok) {
        fprintf(stderr, "%s:%d: failed: %s\n  last error: %s\n", file, line, what, dragonmp_last_error());
        _exit(1);
    }
}

#define CHECK(condition) check(!!(condition), #condition, __FILE__, __LINE__)
#define IS(status, call) CHECK((call) == DRAGONMP_##status)
#define OK(call) IS(OK, call)
#define SAYS(text) CHECK(strstr(dragonmp_last_error(), text))
#define EVENTUALLY(condition) \
    while (!(condition))      \
    usleep(1000)

static const char *program;

/* Objects go on the last node, so that with several nodes every call is remote. */
static inline dragonmp_option far(void) {
    int32_t nodes;
    OK(dragonmp_self(NULL, &nodes, NULL, NULL));
    return (dragonmp_option){DRAGONMP_OPT_NODE, nodes - 1, NULL};
}

static inline dragonmp_handle make_with(dragonmp_kind kind, int64_t size, dragonmp_option option) {
    dragonmp_handle made;
    OK(dragonmp_create(kind, size, (dragonmp_option[]){far(), option}, option.name ? 2 : 1, &made));
    return made;
}

static inline dragonmp_handle make(dragonmp_kind kind, int64_t size) { return make_with(kind, size, (dragonmp_option){0}); }

static inline dragonmp_handle named(const char *name) {
    dragonmp_handle object;
    OK(dragonmp_open(name, &object, 0));
    return object;
}

static inline int64_t query(dragonmp_handle object, int32_t what) {
    int64_t answer;
    OK(dragonmp_query(object, what, &answer));
    return answer;
}

static inline void put_int(dragonmp_handle channel, int64_t x) { OK(dragonmp_put(channel, DRAGONMP_INT64, &x, 1, FOREVER)); }

static inline int64_t get_int(dragonmp_handle channel) {
    int64_t x;
    OK(dragonmp_get(channel, DRAGONMP_INT64, &x, 1, NULL, FOREVER));
    return x;
}

static inline dragonmp_handle get_handle(dragonmp_handle channel) {
    dragonmp_handle object;
    OK(dragonmp_get(channel, DRAGONMP_HANDLE, &object, 1, NULL, FOREVER));
    return object;
}

static inline dragonmp_handle pipe_with(dragonmp_handle *second) {
    dragonmp_handle first;
    dragonmp_option place = far();
    OK(dragonmp_create_pipe(&place, 1, &first, second));
    return first;
}

/* Runs a part of this program in another process, which is given an object as "it". */
static inline dragonmp_handle spawn(const char *part, dragonmp_handle it) {
    dragonmp_handle process;
    OK(dragonmp_start((const char *[]){program, part, NULL}, &(dragonmp_option){DRAGONMP_OPT_GIVE, (int64_t)it, "it"}, 1, &process));
    return process;
}

static inline int32_t exit_code(dragonmp_handle process) {
    int32_t code;
    OK(dragonmp_process_wait(process, &code, FOREVER));
    return code;
}

static inline pthread_t in_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run, argument));
    return thread;
}

static inline void join(pthread_t thread) { CHECK(!pthread_join(thread, NULL)); }

typedef struct {
    const char *name;
    void (*run)(void);
    int is_case; /* or a part that another process runs */
} entry;

#define CASE(name) {#name, name, 1}
#define PART(name) {#name, name, 0}

static inline int run_entries(int argc, char **argv, const entry *entries, size_t count) {
    program = argv[0];
    for (size_t i = 0; i < count; i++) {
        if (argc == 1 && entries[i].is_case) {
            puts(entries[i].name);
        } else if (argc > 1 && !strcmp(argv[1], entries[i].name)) {
            entries[i].run();
            return 0;
        }
    }
    return argc > 1;
}
