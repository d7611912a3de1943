// The same program is here in each language: see counter_test.go.
#include <dragonmp.hpp>

int main() {
    const auto orders = dragonmp::open<dragonmp::queue<long>>("orders");
    const auto replies = dragonmp::open<dragonmp::queue<std::string>>("replies");
    const auto lock = dragonmp::open<dragonmp::mutex>("lock");
    const auto counter = dragonmp::open<dragonmp::value<long>>("counter");
    for (;;) {
        const long adds = orders.get();
        for (long i = 0; i < adds; i++) {
            const std::lock_guard held(lock);
            counter.store(counter.load() + 1);
        }
        try {
            if (adds == 0) lock.lock();
            if (adds < 0) {
                lock.recover();
                lock.release();
            }
            replies.put(adds == 0 ? "held" : "done");
        } catch (const dragonmp::owner_died &) {
            replies.put("owner died");
        }
    }
}
