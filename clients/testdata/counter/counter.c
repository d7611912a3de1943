/* The same program is here in each language: see counter_test.go. */
#include <dragonmp.h>
#include <stdio.h>
#include <stdlib.h>

static void check(dragonmp_status status) {
    if (status != DRAGONMP_OK) {
        fprintf(stderr, "%s\n", dragonmp_last_error());
        exit(1);
    }
}

static dragonmp_handle given(const char *name) {
    dragonmp_handle object;
    check(dragonmp_open(name, &object, 0));
    return object;
}

int main(void) {
    dragonmp_handle orders = given("orders"), replies = given("replies"), lock = given("lock"), counter = given("counter");
    for (;;) {
        int64_t adds, n;
        const char *reply = "done";
        check(dragonmp_get(orders, DRAGONMP_INT64, &adds, 1, NULL, DRAGONMP_FOREVER));
        for (int64_t i = 0; i < adds; i++) {
            check(dragonmp_acquire(lock, DRAGONMP_FOREVER));
            check(dragonmp_load(counter, DRAGONMP_INT64, &n, 1, NULL));
            n++;
            check(dragonmp_store(counter, DRAGONMP_INT64, &n, 1));
            check(dragonmp_release(lock));
        }
        if (adds == 0) {
            dragonmp_status status = dragonmp_acquire(lock, DRAGONMP_FOREVER);
            if (status != DRAGONMP_OWNER_DIED) check(status);
            reply = status == DRAGONMP_OK ? "held" : "owner died";
        } else if (adds < 0) {
            check(dragonmp_recover(lock, DRAGONMP_FOREVER));
            check(dragonmp_release(lock));
        }
        check(dragonmp_put(replies, DRAGONMP_STRING, reply, DRAGONMP_STRLEN, DRAGONMP_FOREVER));
    }
}
