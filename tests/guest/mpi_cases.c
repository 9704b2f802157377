/* An MPI program that does what its first argument names. Most of those are mistakes. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define MIB (1 << 20)
#define CASE(name) if (!strcmp(argv[1], name))

static int rank, size;

/* The ranks other than one. Every rank calls it. */
static MPI_Comm all_but(int left_out) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank == left_out ? MPI_UNDEFINED : 0, -rank, &comm);
    return comm;
}

/* An intercommunicator between rank 0 and the others. */
static MPI_Comm across(void) {
    MPI_Comm side, both;
    MPI_Comm_split(WORLD, rank > 0, rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, !rank, 0, &both);
    return both;
}

/* Ranks 0 and 1 each send so many messages before either receives. */
static void buffered(int count) {
    static char data[60000];
    for (int i = 0; rank < 2 && i < count; i++) MPI_Send(data, sizeof data, MPI_CHAR, !rank, 0, WORLD);
    for (int i = 0; rank < 2 && i < count; i++)
        MPI_Recv(data, sizeof data, MPI_CHAR, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

/* Rank 0 reads its senders in turn, each of which sends `count` messages as fast as it can. */
static void many_to_one(int count, int bytes) {
    char *data = calloc(bytes, 1);
    for (int i = 0; rank && i < count; i++) {
        data[bytes - 1] = (char)(i + rank);
        MPI_Send(data, bytes, MPI_CHAR, 0, 0, WORLD);
    }
    for (int from = size - 1; !rank && from; from--)
        for (int i = 0; i < count; i++) {
            MPI_Recv(data, bytes, MPI_CHAR, from, 0, WORLD, MPI_STATUS_IGNORE);
            assert(data[bytes - 1] == (char)(i + from));
        }
}

/* Reduces many numbers on each pair of three ranks, whose order in it is reversed. */
static void large_on_pairs(void) {
    static double numbers[100000];
    for (int left_out = 0; left_out < 3; left_out++) {
        MPI_Comm pair = all_but(left_out);
        if (pair == MPI_COMM_NULL) continue;
        numbers[99999] = rank;
        MPI_Allreduce(MPI_IN_PLACE, numbers, 100000, MPI_DOUBLE, MPI_SUM, pair);
        assert(numbers[99999] == 3 - left_out);
        numbers[7] = rank;
        MPI_Bcast(numbers, 100000, MPI_DOUBLE, 0, pair);
        assert(numbers[7] == (left_out == 2 ? 1 : 2));
        MPI_Comm_free(&pair);
    }
}

static void neighbours(void) {
    MPI_Comm line;
    int given[] = {10 * rank, 10 * rank + 1}, taken[] = {-1, -1};
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &line);
    MPI_Neighbor_alltoall(given, 1, MPI_INT, taken, 1, MPI_INT, line);
    assert(taken[0] == 10 * ((rank + size - 1) % size) + 1 && taken[1] == 10 * ((rank + 1) % size));
}

int main(int argc, char **argv) {
    static int small[4], large[MIB];
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);

    CASE("other-call") {
        MPI_Comm pair = all_but(0);
        if (rank == 1) MPI_Barrier(pair);
        if (rank == 2) MPI_Bcast(small, 1, MPI_INT, 0, pair);
    }
    CASE("other-op") MPI_Allreduce(MPI_IN_PLACE, large, MIB, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD);
    CASE("other-type") MPI_Allreduce(MPI_IN_PLACE, small, 1, rank ? MPI_INT : MPI_FLOAT, MPI_SUM, WORLD);
    CASE("other-count") MPI_Bcast(large, rank ? 1 : MIB, MPI_INT, 0, WORLD);
    CASE("other-root") MPI_Bcast(small, 1, MPI_INT, rank, WORLD);
    CASE("other-part") MPI_Gather(small, rank == 2 ? 2 : 1, MPI_INT, large, 1, MPI_INT, 0, WORLD);
    CASE("other-numbers") MPI_Bcast(small, 1, rank == 2 ? MPI_FLOAT : MPI_INT, 0, WORLD);
    CASE("other-gathered") MPI_Gather(small, 1, MPI_FLOAT, large, 1, MPI_INT, 0, WORLD);
    CASE("other-shares")
        MPI_Reduce_scatter(large, small, rank ? (int[]){1, 1, 1} : (int[]){2, 0, 1}, MPI_INT, MPI_SUM, WORLD);
    CASE("other-op-across") MPI_Allreduce(small, large, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, across());
    CASE("two-roots") MPI_Bcast(small, 1, MPI_INT, rank ? MPI_ROOT : 0, across());
    CASE("skipped") if (rank) MPI_Barrier(WORLD);
    CASE("other-order") {
        MPI_Comm copies[2];
        for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, &copies[i]);
        MPI_Bcast(large, MIB, MPI_INT, 0, copies[rank == 0]);
    }
    CASE("cycle") {
        MPI_Comm pairs[] = {all_but(0), all_but(1), all_but(2)};
        MPI_Allreduce(MPI_IN_PLACE, large, MIB, MPI_INT, MPI_SUM, pairs[(rank + 1) % 3]);
    }
    CASE("wrong-tag") {
        if (rank == 0) MPI_Send(small, 1, MPI_INT, 1, 5, WORLD);
        if (rank == 1) MPI_Recv(small, 1, MPI_INT, 0, 6, WORLD, MPI_STATUS_IGNORE);
    }
    CASE("head-to-head") if (rank < 2) MPI_Send(large, MIB, MPI_INT, 1 - rank, 0, WORLD);
    CASE("sender-gone") {
        if (rank) return 0;
        MPI_Irecv(small, 1, MPI_INT, 2, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CASE("from-itself") MPI_Probe(rank, 0, WORLD, MPI_STATUS_IGNORE);
    CASE("truncated") {
        if (rank == 2) MPI_Send(large, MIB, MPI_INT, 1, 9, WORLD);
        if (rank == 1) MPI_Recv(small, 4, MPI_INT, MPI_ANY_SOURCE, 9, WORLD, MPI_STATUS_IGNORE);
    }
    CASE("bad-rank") if (rank == 1) MPI_Send(small, 1, MPI_INT, size, 0, WORLD);
    CASE("bad-count") if (rank == 1) MPI_Send(small, 1 << 28, MPI_INT, 0, 0, WORLD);
    CASE("bad-handle") if (rank == 1) MPI_Barrier((MPI_Comm)0xfffffff0);
    CASE("bad-op") if (rank == 1) MPI_Allreduce(small, large, 1, MPI_DOUBLE, MPI_BXOR, WORLD);
    CASE("absent") if (rank == 1) MPI_Win_fence(0, MPI_WIN_NULL);
    CASE("abort") {
        if (rank == 1) MPI_Abort(WORLD, 42);
        for (volatile int busy = 1; busy;) {}
    }
    CASE("polls") for (int found = 0; !found;) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);

    CASE("returns-errors") {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        assert(MPI_Send(small, -1, MPI_INT, 0, 0, WORLD) == MPI_ERR_COUNT);
        MPI_Send(small, 2, MPI_INT, rank, 0, WORLD);
        assert(MPI_Recv(small, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE);
    }
    CASE("moves-in-a-collective") {
        if (rank == 0) MPI_Irecv(large, MIB, MPI_INT, 1, 0, WORLD, &request);
        if (rank == 1) MPI_Ssend(large, MIB, MPI_INT, 0, 0, WORLD);
        MPI_Allgather(&rank, 1, MPI_INT, small, 1, MPI_INT, WORLD);
        if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CASE("bytes-for-numbers") MPI_Bcast(small, rank ? 1 : 4, rank ? MPI_FLOAT : MPI_BYTE, 0, WORLD);
    CASE("buffered") buffered(4), buffered(17);
    CASE("detached") {
        void *room = malloc(MIB);
        int bytes = 0;
        if (rank == 0) MPI_Recv(large, 50000, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE), puts("done");
        if (rank != 1) return 0;
        MPI_Buffer_attach(room, MIB);
        MPI_Bsend(large, 50000, MPI_INT, 0, 0, WORLD);
        return MPI_Buffer_detach(&room, &bytes);
    }
    CASE("signed-zeros") {
        double least = rank == 1 ? -0.0 : 0.0, most = -least;
        MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE, MPI_MIN, WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_DOUBLE, MPI_MAX, WORLD);
        assert(1 / least < 0 && 1 / most > 0);
    }
    CASE("few-large") many_to_one(3, 20 * MIB);
    CASE("many-small") many_to_one(5000, 16000);
    CASE("large-on-pairs") large_on_pairs();
    CASE("neighbours") neighbours();
    CASE("lines") for (int i = 0; i < 40000; i++) printf("rank %d has line %d\n", rank, i);
    CASE("pause") {
        if (rank == 0) printf("a line with "), fflush(stdout), usleep(400000);
        MPI_Barrier(WORLD);
        if (rank == 1) puts("another");
        MPI_Barrier(WORLD);
        if (rank == 0) puts("a pause");
    }
    MPI_Finalize();
    CASE("usage") {
        if (rank == 0) puts("usage: no such thing");
        return 64;
    }
    if (rank == 0) puts("done");
}
