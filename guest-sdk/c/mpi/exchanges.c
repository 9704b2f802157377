/* The collectives that move data without combining it. */

/* The most that rides along with an agreement, where the host's collective could carry it. */
enum { RIDING_BYTES = 2 << 10 };

/* A program's buffer with a part for each rank. */
typedef struct {
    const void *address;
    /* The size of all parts, or else of each, with where it lies. */
    int count;
    const int *counts, *positions;
    /* The type of all parts, or else of each. Positions are then in bytes. */
    MPI_Datatype datatype;
    const MPI_Datatype *datatypes;
    /* Whether every rank's part is the first. */
    bool is_one;
} Parts;

#define NO_PARTS ((Parts){.datatype = MPI_BYTE})
#define ONE(address, count, type) ((Parts){address, count, .datatype = type, .is_one = true})
#define EQUAL(address, count, type) ((Parts){address, count, .datatype = type})
#define VARYING(address, counts, positions, type) ((Parts){address, 0, counts, positions, type})

static int find_part(const Parts *parts, int rank, Buffer *part) {
    if (parts->is_one) rank = 0;
    TRY(find_buffer(parts->address, parts->counts ? parts->counts[rank] : parts->count,
                    parts->datatypes ? parts->datatypes[rank] : parts->datatype, part));
    int64_t position = parts->counts ? parts->positions[rank] : (int64_t)rank * parts->count;
    part->address += (uintptr_t)(position * (parts->datatypes ? 1 : extent_of(part->type)));
    return MPI_SUCCESS;
}

/* One of the parts, which have been checked. */
static Buffer part_of(const Parts *parts, int rank) {
    Buffer part;
    find_part(parts, rank, &part);
    return part;
}

static int check_parts(const Parts *parts, int count) {
    for (int rank = 0; rank < (parts->counts ? count : 1); rank++)
        TRY(find_part(parts, rank, &(Buffer){0}));
    return MPI_SUCCESS;
}

static const char *numbers_among(const Parts *parts, const Comm *comm) {
    const char *numbers = NULL;
    for (int rank = 0; !numbers && rank < (parts->counts ? comm->remote->size : 1); rank++)
        numbers = numbers_in(part_of(parts, rank));
    return numbers;
}

/* One rank's part alone, as MPI_IN_PLACE means it. */
static Parts own_part(const Parts *parts, int rank) {
    Buffer part = part_of(parts, rank);
    return ONE((void *)part.address, (int)part.count, part.type->handle);
}

/* Where the first `count` parts lie if they are packed as they are, and otherwise null. */
static char *dense_parts(const Parts *parts, int count) {
    char *start = NULL, *end = NULL;
    for (int rank = 0; rank < count; rank++) {
        Buffer part = part_of(parts, rank);
        if (!size_of(part)) continue;
        char *data = dense_data(part);
        if (!data || (start && data != end)) return NULL;
        start = start ? start : data;
        end = data + size_of(part);
    }
    return start;
}

static int check_length(const Comm *comm, int peer, size_t given, size_t expected) {
    REQUIRE(given == expected, given > expected ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
            "rank %d gives %zu bytes where this rank expects %zu, on %s", peer, given, expected,
            name_of_comm(comm));
    return MPI_SUCCESS;
}

/* An exchange among all of a communicator's ranks, by the host. A null `taken` drops what comes. */
static int exchange_on_host(Comm *comm, wasmpi_pattern pattern, int root, const Parts *given,
                            const Parts *taken) {
    int size = comm->all->size;
    bool is_root = comm->all->rank == root;
    int given_count = pattern == WASMPI_ALL_TO_ALL ? size : pattern != WASMPI_SCATTER ? 1 : is_root ? size : 0;
    int taken_count = pattern == WASMPI_SCATTER ? 1 : pattern != WASMPI_GATHER || is_root ? size : 0;
    uint32_t *lens = allocate_zeroes(size * sizeof *lens);
    uint64_t total = 0;
    for (int i = 0; i < given_count; i++) total += lens[i] = size_of(part_of(given, i));
    char *packed = dense_parts(given, given_count), *copy = packed ? NULL : allocate(total);
    for (size_t i = 0, at = 0; copy && i < (size_t)given_count; at += lens[i++])
        pack(part_of(given, (int)i), copy + at);
    among(comm);
    size_t bytes = wasmpi_comm_exchange(pattern, root, WASMPI_TEXT("bytes"), copy ? copy : packed, lens);
    free(copy);

    int error = MPI_SUCCESS, first = pattern == WASMPI_SCATTER ? root : 0;
    for (int i = 0; taken && !error && i < taken_count; i++)
        error = check_length(comm, (int)comm->all->peers[first + i], lens[first + i],
                             size_of(part_of(taken, i)));
    bool is_wanted = taken && !error;
    packed = is_wanted ? dense_parts(taken, taken_count) : NULL;
    copy = packed ? NULL : allocate(bytes);
    wasmpi_comm_take(copy ? copy : packed, bytes);
    for (size_t i = 0, at = 0; copy && is_wanted && i < (size_t)taken_count; at += lens[first + i++])
        unpack(copy + at, lens[first + i], part_of(taken, (int)i));
    free(copy);
    free(lens);
    return error;
}

/* Runs the sends and receives of a collective together, and frees them. */
static int run_together(Request *requests, int count) {
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; i++) start(&requests[i]);
    for (int i = 0; i < count; i++) wait_for(&requests[i]);
    for (Request *request = requests; !error && request < requests + count; request++)
        if (request->mode == RECEIVE && request->peer != MPI_PROC_NULL)
            error = check_length(request->comm, request->peer, request->offered, size_of(request->buffer));
    free(requests);
    return error;
}

enum { EVERY_RANK = -1, NO_RANK = -2 };

/* An exchange between the sides of an intercommunicator, by messages. */
static int exchange_across(Comm *comm, const Parts *given, int to, const Parts *taken, int from) {
    Request *requests = allocate(2ull * comm->remote->size * sizeof *requests), *end = requests;
    for (int rank = 0; rank < comm->remote->size; rank++) {
        int peer = (int)comm->remote->peers[rank];
        if (from == EVERY_RANK || from == rank)
            *end++ = collective_request(RECEIVE, comm, part_of(taken, rank), peer, DATA_TAG);
        if (to == EVERY_RANK || to == rank)
            *end++ = collective_request(SEND, comm, part_of(given, rank), peer, DATA_TAG);
    }
    return run_together(requests, (int)(end - requests));
}

static int gather(Comm *comm, Role role, int root, Parts given, Parts taken) {
    if (!role.is_root) taken = NO_PARTS;
    TRY(check_parts(&taken, comm->remote->size));
    if (!role.is_member) given = NO_PARTS;
    else if (role.is_root && given.address == MPI_IN_PLACE) given = own_part(&taken, root);
    TRY(check_parts(&given, 1));
    const char *numbers = role.is_root ? numbers_among(&taken, comm) : numbers_among(&given, comm);
    agree_on_root(comm, vote_to_move(role.voted_root, 0, numbers), role, root);
    if (!is_inter(comm)) return exchange_on_host(comm, WASMPI_GATHER, root, &given, &taken);
    return exchange_across(comm, &given, role.is_member ? root : NO_RANK, &taken,
                           role.is_root ? EVERY_RANK : NO_RANK);
}

static int scatter(Comm *comm, Role role, int root, Parts given, Parts taken) {
    bool keeps_own = role.is_root && taken.address == MPI_IN_PLACE;
    if (!role.is_root) given = NO_PARTS;
    if (!role.is_member || keeps_own) taken = NO_PARTS;
    TRY(check_parts(&given, comm->remote->size));
    TRY(check_parts(&taken, 1));
    const char *numbers = role.is_root ? numbers_among(&given, comm) : numbers_among(&taken, comm);
    agree_on_root(comm, vote_to_move(role.voted_root, 0, numbers), role, root);
    if (!is_inter(comm))
        return exchange_on_host(comm, WASMPI_SCATTER, root, &given, keeps_own ? NULL : &taken);
    return exchange_across(comm, &given, role.is_root ? EVERY_RANK : NO_RANK, &taken,
                           role.is_member ? root : NO_RANK);
}

/* An all-gather if `given` is one part, and otherwise an all-to-all. */
static int exchange_all(Comm *comm, Parts given, Parts taken) {
    wasmpi_pattern pattern = given.is_one ? WASMPI_ALL_GATHER : WASMPI_ALL_TO_ALL;
    TRY(check_parts(&taken, comm->remote->size));
    if (given.address == MPI_IN_PLACE && !is_inter(comm))
        given = given.is_one ? own_part(&taken, comm->local->rank) : taken;
    TRY(check_parts(&given, comm->remote->size));
    /* Otherwise each pair of ranks, or each side, may have a type of its own. */
    bool has_one_type = !is_inter(comm) && !given.counts;
    agree(comm, vote_to_move(NO_ROOT, 0, has_one_type ? numbers_among(&taken, comm) : NULL));
    return is_inter(comm) ? exchange_across(comm, &given, EVERY_RANK, &taken, EVERY_RANK)
                          : exchange_on_host(comm, pattern, 0, &given, &taken);
}

/* A broadcast within an intracommunicator. */
static void broadcast(Comm *comm, int root, Buffer buffer) {
    size_t bytes = size_of(buffer);
    bool is_root = comm->local->rank == root;
    Vote vote = vote_to_move(root, bytes, numbers_in(buffer));
    if (bytes <= RIDING_BYTES)
        return agree_with_data(comm, VOTE_TAG, vote, (Merge){.shape = buffer},
                               is_root ? &buffer : NULL, is_root ? NULL : &buffer);
    char *packed = dense_data(buffer), *copy = packed ? NULL : allocate(bytes);
    if (copy && is_root) pack(buffer, copy);
    agree(comm, vote);
    among(comm);
    wasmpi_comm_broadcast(root, WASMPI_TEXT("bytes"), copy ? copy : packed, bytes);
    if (copy && !is_root) unpack(copy, bytes, buffer);
    free(copy);
}

int PMPI_Bcast(void *data, int count, MPI_Datatype datatype, int root, MPI_Comm handle) {
    ENTER_ROOTED(comm, role, handle, root);
    Parts whole = ONE(data, count, datatype);
    if (is_inter(comm)) return scatter(comm, role, root, whole, whole);
    FIND_BUFFER(buffer, data, count, datatype);
    broadcast(comm, root, buffer);
    return MPI_SUCCESS;
}

#define GIVEN const void *given, int given_count, MPI_Datatype given_type
#define TAKEN void *taken, int taken_count, MPI_Datatype taken_type
#define GIVEN_V \
    const void *given, const int *given_counts, const int *given_positions, MPI_Datatype given_type
#define TAKEN_V \
    void *taken, const int *taken_counts, const int *taken_positions, MPI_Datatype taken_type
#define ONE_OF(side) ONE(side, side##_count, side##_type)
#define EQUAL_OF(side) EQUAL(side, side##_count, side##_type)
#define VARYING_OF(side) VARYING(side, side##_counts, side##_positions, side##_type)

int PMPI_Gather(GIVEN, TAKEN, int root, MPI_Comm handle) {
    ENTER_ROOTED(comm, role, handle, root);
    return gather(comm, role, root, ONE_OF(given), EQUAL_OF(taken));
}

int PMPI_Gatherv(GIVEN, TAKEN_V, int root, MPI_Comm handle) {
    ENTER_ROOTED(comm, role, handle, root);
    return gather(comm, role, root, ONE_OF(given), VARYING_OF(taken));
}

int PMPI_Scatter(GIVEN, TAKEN, int root, MPI_Comm handle) {
    ENTER_ROOTED(comm, role, handle, root);
    return scatter(comm, role, root, EQUAL_OF(given), ONE_OF(taken));
}

int PMPI_Scatterv(GIVEN_V, TAKEN, int root, MPI_Comm handle) {
    ENTER_ROOTED(comm, role, handle, root);
    return scatter(comm, role, root, VARYING_OF(given), ONE_OF(taken));
}

/* Defines the four collectives without a root that differ only in their parts. */
#define WITHOUT_ROOT(gather_name, to_all_name, exchange)                  \
    int PMPI_##gather_name(GIVEN, TAKEN, MPI_Comm handle) {               \
        ENTER_COMM(comm, handle);                                         \
        return exchange(comm, ONE_OF(given), EQUAL_OF(taken));            \
    }                                                                     \
    int PMPI_##gather_name##v(GIVEN, TAKEN_V, MPI_Comm handle) {          \
        ENTER_COMM(comm, handle);                                         \
        return exchange(comm, ONE_OF(given), VARYING_OF(taken));          \
    }                                                                     \
    int PMPI_##to_all_name(GIVEN, TAKEN, MPI_Comm handle) {               \
        ENTER_COMM(comm, handle);                                         \
        return exchange(comm, EQUAL_OF(given), EQUAL_OF(taken));          \
    }                                                                     \
    int PMPI_##to_all_name##v(GIVEN_V, TAKEN_V, MPI_Comm handle) {        \
        ENTER_COMM(comm, handle);                                         \
        return exchange(comm, VARYING_OF(given), VARYING_OF(taken));      \
    }

WITHOUT_ROOT(Allgather, Alltoall, exchange_all)

int PMPI_Alltoallw(const void *given, const int *given_counts, const int *given_offsets,
                   const MPI_Datatype *given_types, void *taken, const int *taken_counts,
                   const int *taken_offsets, const MPI_Datatype *taken_types, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    return exchange_all(comm, (Parts){given, 0, given_counts, given_offsets, .datatypes = given_types},
                        (Parts){taken, 0, taken_counts, taken_offsets, .datatypes = taken_types});
}
