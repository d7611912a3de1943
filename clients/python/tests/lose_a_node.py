"""The first process of a job of two nodes, which kills the second node's agent."""

import dragonmp

q = dragonmp.Queue(node=1)
dragonmp.start_command(["sh", "-c", "kill -9 $PPID"], node=1)
try:
    q.get()
except dragonmp.NodeLostError:
    print("NodeLostError", [node.lost for node in dragonmp.nodes()])
