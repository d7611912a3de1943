/* "roundtrip COUNT" starts a copy of itself that echoes, and prints the nanoseconds that COUNT round trips of 64 bytes take. */
#include <dragonmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void must(dragonmp_status status) {
    if (status != DRAGONMP_OK) {
        fprintf(stderr, "%s\n", dragonmp_last_error());
        exit(1);
    }
}

static int echo(void) {
    dragonmp_handle in, out;
    dragonmp_status status;
    unsigned char message[64];
    size_t size;
    must(dragonmp_open("in", &in, 0));
    must(dragonmp_open("out", &out, 0));
    while ((status = dragonmp_get(in, DRAGONMP_BYTES, message, sizeof message, &size, DRAGONMP_FOREVER)) != DRAGONMP_CLOSED) {
        must(status);
        must(dragonmp_put(out, DRAGONMP_BYTES, message, size, DRAGONMP_FOREVER));
    }
    return 0;
}

static long long now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return echo();
    dragonmp_handle in, out, child;
    must(dragonmp_create(DRAGONMP_QUEUE, 0, NULL, 0, &in));
    must(dragonmp_create(DRAGONMP_QUEUE, 0, NULL, 0, &out));
    const dragonmp_option given[] = {{DRAGONMP_OPT_GIVE, (int64_t)in, "in"}, {DRAGONMP_OPT_GIVE, (int64_t)out, "out"}};
    must(dragonmp_start((const char *[]){argv[0], NULL}, given, 2, &child));

    unsigned char message[64] = {0}, reply[64];
    long long began = 0;
    for (long i = 0, count = atol(argv[1]); i <= count; i++) {
        size_t size;
        message[63] = (unsigned char)i;
        must(dragonmp_put(in, DRAGONMP_BYTES, message, sizeof message, DRAGONMP_FOREVER));
        must(dragonmp_get(out, DRAGONMP_BYTES, reply, sizeof reply, &size, DRAGONMP_FOREVER));
        if (size != sizeof reply || reply[63] != message[63]) {
            fprintf(stderr, "wrong reply to message %ld\n", i);
            return 1;
        }
        if (i == 0) /* that one waited for the child to start */
            began = now();
    }
    printf("%lld\n", now() - began);
    int32_t code;
    must(dragonmp_close(in));
    must(dragonmp_process_wait(child, &code, DRAGONMP_FOREVER));
    return code != 0;
}
