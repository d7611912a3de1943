/* Halves each number. */
#include <dragonmp.h>
#include <stdio.h>
#include <stdlib.h>

static void check(dragonmp_status status) {
    if (status != DRAGONMP_OK) {
        fprintf(stderr, "%s\n", dragonmp_last_error());
        exit(1);
    }
}

int main(void) {
    const dragonmp_type doubles = DRAGONMP_SLICE | DRAGONMP_FLOAT64;
    dragonmp_handle in, out, nodes;
    int32_t node;
    check(dragonmp_open("in", &in, 0));
    check(dragonmp_open("out", &out, 0));
    check(dragonmp_open("nodes", &nodes, 0));
    check(dragonmp_self(&node, NULL, NULL, NULL));
    check(dragonmp_dict_put(nodes, DRAGONMP_STRING, "C", DRAGONMP_STRLEN, DRAGONMP_INT32, &node, 1));

    for (;;) {
        double row[12];
        size_t count;
        dragonmp_status status = dragonmp_get(in, doubles, row, 12, &count, DRAGONMP_FOREVER);
        if (status == DRAGONMP_EOF) return 0;
        check(status);
        for (size_t i = 0; i < count; i++) row[i] /= 2;
        check(dragonmp_put(out, doubles, row, count, DRAGONMP_FOREVER));
    }
}
