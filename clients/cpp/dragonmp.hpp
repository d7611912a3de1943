// dragonmp.hpp: the objects and processes of a dragonmp job, for C++17. It is all
// inline, over dragonmp.h, whose rules hold here too. Compile and link with
// `pkg-config --cflags --libs dragonmp`.
//
//     auto in = dragonmp::open<dragonmp::queue<std::vector<double>>>("in");
//     auto lock = dragonmp::open<dragonmp::mutex>("lock");
//     while (auto row = in.next()) {
//         std::lock_guard held(lock);
//         ...
//     }
//
// A failure throws a dragonmp::error. A method named try_..., or ..._for, reports
// a timeout in its result instead.
#ifndef DRAGONMP_HPP
#define DRAGONMP_HPP

#include "dragonmp/channel.hpp"
#include "dragonmp/data.hpp"
#include "dragonmp/dict.hpp"
#include "dragonmp/job.hpp"
#include "dragonmp/sync.hpp"
#include "dragonmp/worker.hpp"

#endif
