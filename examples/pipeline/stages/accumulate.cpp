// Replaces each row with its running sums.
#include <dragonmp.hpp>
#include <numeric>

int main() {
    using rows = dragonmp::connection<std::vector<double>>;
    const auto in = dragonmp::open<rows>("in"), out = dragonmp::open<rows>("out");
    dragonmp::open<dragonmp::dict<std::string, int>>("nodes").put("C++", dragonmp::self().node);

    while (auto row = in.next()) {
        std::partial_sum(row->begin(), row->end(), row->begin());
        out.put(*row);
    }
}
