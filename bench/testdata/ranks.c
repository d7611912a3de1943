/* The benchmark's MPI peer, for two ranks. "ranks round-trip|one-way SIZE COUNT" prints the nanoseconds that COUNT
 * operations on messages of SIZE bytes take. Each rank keeps one buffer, and uses blocking calls as the queues do. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void run(int rank, int echo, unsigned char *message, int size, long count) {
    for (long i = 0; i < count; i++) {
        if (rank == 1) {
            message[size - 1] = (unsigned char)i;
            MPI_Send(message, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            if (echo)
                MPI_Recv(message, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Recv(message, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (message[size - 1] != (unsigned char)i) {
            fprintf(stderr, "wrong result in message %ld\n", i);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        if (echo)
            MPI_Send(message, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int size = argc == 4 ? atoi(argv[2]) : 0;
    unsigned char *message = size > 0 ? malloc((size_t)size) : NULL;
    if (ranks != 2 || message == NULL) {
        fprintf(stderr, "usage: mpiexec -n 2 ranks round-trip|one-way SIZE COUNT\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    memset(message, 1, (size_t)size);
    int echo = strcmp(argv[1], "round-trip") == 0;

    run(rank, echo, message, size, 10); /* the first messages set the connection up */
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    run(rank, echo, message, size, atol(argv[3]));
    if (rank == 0)
        printf("%.0f\n", (MPI_Wtime() - began) * 1e9);
    free(message);
    return MPI_Finalize();
}
