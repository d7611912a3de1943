import sys

import dragonmp

if sys.argv[1:] == ["child"]:
    tasks, total = dragonmp.open("tasks"), dragonmp.open("total")
    for n in tasks:  # until the queue is closed and drained
        with total.get_lock():
            total.value += n * n
else:
    tasks, total = dragonmp.Queue(), dragonmp.Value("q", 0)
    argv = [sys.executable, __file__, "child"]
    children = [dragonmp.start_command(argv, give={"tasks": tasks, "total": total}) for _ in range(2)]
    for n in range(1, 101):
        tasks.put(n)
    tasks.close()
    for child in children:
        child.join()
    print(total.value)  # 338350
