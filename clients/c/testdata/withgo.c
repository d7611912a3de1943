/* The C side of the tests in which Go makes the objects, or uses those that C makes. */
#include "check.h"

static void use_gos_objects(void) {
    int64_t x;
    double floats[2];
    char text[16];
    void *address;
    dragonmp_handle counter = named("counter"), array = named("array"), condition = named("condition"), end = named("end");
    put_int(end, 0);
    for (int i = 0; i < 200; i++) {
        OK(dragonmp_acquire(counter, FOREVER));
        OK(dragonmp_load(counter, DRAGONMP_INT64, &x, 1, NULL));
        OK(dragonmp_store(counter, DRAGONMP_INT64, &(int64_t){x + 1}, 1));
        OK(dragonmp_release(counter));
    }
    CHECK(query(array, DRAGONMP_QUERY_ELEMENT) == DRAGONMP_INT64);
    OK(dragonmp_write(array, DRAGONMP_INT64, 1, &(int64_t){-9}, 1));
    OK(dragonmp_load(named("shared"), DRAGONMP_SLICE | DRAGONMP_FLOAT64, floats, 2, NULL));
    CHECK(floats[0] == 1 && floats[1] == 2);
    OK(dragonmp_map(named("memory"), &address, NULL));
    strcpy(address, "in place");
    /* {"X": 300}, with the widest encodings */
    OK(dragonmp_dict_get(named("dict"), DRAGONMP_MSGPACK, "\xde\0\1\xd9\1X\xd2\0\0\1\x2c", 11, DRAGONMP_STRING, text, sizeof text, NULL, 0));
    CHECK(!strcmp(text, "found"));
    OK(dragonmp_acquire(condition, FOREVER));
    OK(dragonmp_notify(condition, 1));
    OK(dragonmp_release(condition));
    int32_t code;
    OK(dragonmp_process_wait(named("process"), &code, FOREVER));
    put_int(end, code);
}

static void make_objects_for_go(void) {
    static const dragonmp_kind kinds[] = {
        DRAGONMP_QUEUE, DRAGONMP_JOINABLE_QUEUE, DRAGONMP_LOCK, DRAGONMP_RLOCK, DRAGONMP_EVENT, DRAGONMP_CONDITION, DRAGONMP_DICT,
        DRAGONMP_SEMAPHORE, DRAGONMP_BARRIER, DRAGONMP_SHARED_MEMORY,
    };
    dragonmp_handle made[COUNT(kinds) + 3], *value = made + COUNT(kinds), *array = value + 1, ours = pipe_with(array + 1);
    for (size_t i = 0; i < COUNT(kinds); i++)
        made[i] = make(kinds[i], i < 7 ? 0 : 2);
    OK(dragonmp_create_value(DRAGONMP_STRING, "first", DRAGONMP_STRLEN, NULL, 0, value));
    OK(dragonmp_create_array(DRAGONMP_FLOAT32, 3, NULL, 0, array));
    OK(dragonmp_put(made[0], DRAGONMP_SLICE | DRAGONMP_INT32, (int32_t[]){1, -2}, 2, FOREVER));
    OK(dragonmp_dict_put(made[6], DRAGONMP_INT16, &(int16_t){-1}, 1, DRAGONMP_BOOL, "\1", 1));
    OK(dragonmp_publish("made in C", made[0]));

    /* A struct with fields A, B and so on. */
    char message[512] = {(char)(0x80 + COUNT(made))};
    size_t used = 1, size;
    for (size_t i = 0; i < COUNT(made); i++, used += size) {
        message[used++] = '\xa1';
        message[used++] = (char)('A' + i);
        OK(dragonmp_encode(DRAGONMP_HANDLE, &made[i], 1, message + used, sizeof message - used, &size));
    }
    OK(dragonmp_put(named("it"), DRAGONMP_MSGPACK, message, used, FOREVER));
    OK(dragonmp_close(array[1]));
    put_int(ours, 1);
    OK(dragonmp_barrier_wait(made[8], NULL, NULL, NULL, FOREVER));
}

int main(int argc, char **argv) {
    static const entry entries[] = {PART(use_gos_objects), PART(make_objects_for_go)};
    return run_entries(argc, argv, entries, COUNT(entries));
}
