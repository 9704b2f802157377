/* The collectives that combine data. */

/* A reduction as the host does it. */
typedef struct {
    wasmpi_op op;
    wasmpi_type kind;
} HostReduction;

static bool find_host_reduction(MPI_Op op, const Type *type, HostReduction *found) {
    static const MPI_Op ops[] = {
        [WASMPI_SUM] = MPI_SUM, [WASMPI_PRODUCT] = MPI_PROD, [WASMPI_MIN] = MPI_MIN, [WASMPI_MAX] = MPI_MAX};
    static const wasmpi_type kinds[] = {
        [I8] = WASMPI_I8,   [U8] = WASMPI_U8,   [I16] = WASMPI_I16, [U16] = WASMPI_U16,
        [I32] = WASMPI_I32, [U32] = WASMPI_U32, [I64] = WASMPI_I64, [U64] = WASMPI_U64,
        [F32] = WASMPI_F32, [F64] = WASMPI_F64};
    Number number = type->element ? type->element->number : OPAQUE;
    /* A sum of complex numbers is a sum of their parts. */
    if (op == MPI_SUM) number = number == C32 ? F32 : number == C64 ? F64 : number;
    for (int i = 0; number != OPAQUE && number <= F64 && i < 4; i++)
        if (ops[i] == op) return *found = (HostReduction){i, kinds[number]}, true;
    return false;
}

static Vote vote_to_reduce(int root, MPI_Op op, Buffer shape) {
    Vote vote = vote_for(root, size_of(shape));
    vote.op = name_of_op(op) ? name_of_op(op) : "an operation of the program's";
    vote.element = vote.bytes && shape.type->element ? shape.type->element->handle : NULL;
    return vote;
}

/* A reduction within an intracommunicator, to the vote's root or to all. Only they have `taken`. */
static void reduce(Comm *comm, Vote vote, MPI_Op op, Buffer given, const Buffer *taken) {
    size_t bytes = size_of(given);
    uint32_t root = vote.root == NO_ROOT ? WASMPI_ANY : (uint32_t)vote.root;
    HostReduction host;
    if (bytes <= RIDING_BYTES || !find_host_reduction(op, given.type, &host))
        return agree_with_data(comm, VOTE_TAG, vote, (Merge){op, given}, &given, taken);
    char *numbers = taken ? dense_data(*taken) : NULL;
    bool is_aligned = (uintptr_t)numbers % given.type->element->alignment == 0;
    char *copy = numbers && is_aligned ? NULL : (numbers = allocate(bytes));
    if (numbers != dense_data(given)) pack(given, numbers);
    agree(comm, vote);
    among(comm);
    wasmpi_comm_reduce(root, host.op, host.kind, numbers, bytes);
    if (copy && taken) unpack(copy, bytes, *taken);
    free(copy);
}

/* A reduction between the sides of an intercommunicator, after its agreement: a rank with `taken` combines what each of
 * the other side gives. */
static int reduce_across(Comm *comm, MPI_Op op, Buffer given, int to, const Buffer *taken) {
    size_t bytes = taken ? size_of(*taken) : 0, room = (bytes + 15) & ~15u;
    int size = comm->remote->size;
    char *all = allocate((uint64_t)size * room);
    Request *requests = allocate(2ull * size * sizeof *requests), *end = requests;
    for (int rank = 0; rank < size; rank++) {
        int peer = (int)comm->remote->peers[rank];
        Buffer part = bytes_at(all + rank * room, bytes);
        if (taken) *end++ = collective_request(RECEIVE, comm, part, peer, DATA_TAG);
        if (to == EVERY_RANK || to == rank)
            *end++ = collective_request(SEND, comm, given, peer, DATA_TAG);
    }
    int error = run_together(requests, (int)(end - requests));
    if (taken && !error) {
        for (int rank = 1; rank < size; rank++)
            apply(op, *taken, all + (rank - 1) * room, all + rank * room);
        unpack(all + (size - 1) * room, bytes, *taken);
    }
    free(all);
    return error;
}

/* Finds both buffers of a reduction. One that this rank does not use is empty. */
static int find_operands(const void *from, bool gives, void *to, bool takes, int count,
                         MPI_Datatype datatype, MPI_Op op, Buffer *given, Buffer *taken) {
    TRY(find_buffer(to, takes ? count : 0, datatype, taken));
    TRY(find_buffer(takes && from == MPI_IN_PLACE ? to : from, gives ? count : 0, datatype, given));
    return check_op(op, given->type);
}

#define OPERANDS const void *from, void *to, int count, MPI_Datatype datatype, MPI_Op op
#define FIND_OPERANDS(gives, takes) \
    Buffer given, taken;            \
    TRY(find_operands(from, gives, to, takes, count, datatype, op, &given, &taken))

int PMPI_Reduce(OPERANDS, int root, MPI_Comm handle) {
    ENTER_ROOTED(comm, role, handle, root);
    FIND_OPERANDS(role.is_member, role.is_root);
    const Buffer *result = role.is_root ? &taken : NULL;
    if (!is_inter(comm)) return reduce(comm, vote_to_reduce(root, op, given), op, given, result), MPI_SUCCESS;
    /* A rank that only looks on need not give the count or the type. */
    agree_on_root(comm, vote_to_reduce(NO_ROOT, op, bytes_at(NULL, 0)), role, root);
    return reduce_across(comm, op, given, role.is_member ? root : NO_RANK, result);
}

/* `counts` is a hash of how the result is to be shared out, if it is. */
static int reduce_for_all(Comm *comm, MPI_Op op, Buffer given, Buffer taken, uint32_t counts) {
    Vote vote = vote_to_reduce(NO_ROOT, op, given);
    if (is_inter(comm)) return agree(comm, vote), reduce_across(comm, op, given, EVERY_RANK, &taken);
    vote.counts = counts;
    reduce(comm, vote, op, given, &taken);
    return MPI_SUCCESS;
}

int PMPI_Allreduce(OPERANDS, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    FIND_OPERANDS(true, true);
    return reduce_for_all(comm, op, given, taken, 0);
}

int PMPI_Reduce_local(OPERANDS) {
    ENTER();
    FIND_OPERANDS(true, true);
    size_t bytes = size_of(given), room = (bytes + 15) & ~15u;
    char *both = allocate(2ull * room);
    pack(given, both);
    pack(taken, both + room);
    apply(op, given, both, both + room);
    unpack(both + room, bytes, taken);
    free(both);
    return MPI_SUCCESS;
}

/* Each rank takes `counts[rank]` items of the whole result, or without `counts` it takes `each`. */
static int reduce_and_scatter(Comm *comm, const void *from, void *to, const int *counts, int each,
                              MPI_Datatype datatype, MPI_Op op) {
    int64_t before = 0, total = 0;
    uint32_t hash = 0;
    for (int rank = 0; rank < comm->local->size; rank++) {
        int count = counts ? counts[rank] : each;
        NOT_NEGATIVE(count);
        if (rank == comm->local->rank) before = total;
        total += count;
        hash = (hash ^ (uint32_t)count) * 0x01000193;
    }
    REQUIRE(total <= INT_MAX, MPI_ERR_COUNT, "the counts come to %lld", total);
    FIND_BUFFER(given, from == MPI_IN_PLACE ? to : from, (int)total, datatype);
    FIND_BUFFER(own, to, counts ? counts[comm->local->rank] : each, datatype);
    TRY(check_op(op, given.type));
    /* The whole result is laid out as the program's data is, since an operation may need that. */
    int64_t extent = extent_of(given.type), span = MAX(total - 1, 0) * extent;
    int64_t first = given.type->true_lb + MIN(span, 0);
    char *room = allocate(given.type->true_ub + MAX(span, 0) - first);
    Buffer whole = {(uintptr_t)room - (uintptr_t)first, given.count, given.type};
    int error = reduce_for_all(comm, op, given, whole, hash);
    char *packed = allocate(size_of(own));
    pack((Buffer){whole.address + (uintptr_t)(before * extent), own.count, own.type}, packed);
    if (!error) unpack(packed, size_of(own), own);
    free(packed);
    free(room);
    return error;
}

int PMPI_Reduce_scatter(const void *from, void *to, const int *counts, MPI_Datatype datatype,
                        MPI_Op op, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    NOT_NULL(counts);
    return reduce_and_scatter(comm, from, to, counts, 0, datatype, op);
}

int PMPI_Reduce_scatter_block(OPERANDS, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    return reduce_and_scatter(comm, from, to, NULL, count, datatype, op);
}

/* In each round a rank doubles the run of ranks, ending with its own, that it has combined. */
static int scan(Comm *comm, MPI_Op op, Buffer given, Buffer taken, bool includes_own) {
    REQUIRE(!is_inter(comm), MPI_ERR_COMM, "it is not defined for an intercommunicator");
    agree(comm, vote_to_reduce(NO_ROOT, op, given));
    const Group *group = comm->local;
    size_t bytes = size_of(given), room = (bytes + 15) & ~15u;
    char *with_own = allocate(3ull * room), *before = with_own + room, *lower = before + room;
    pack(given, with_own);
    for (int step = 1; step < group->size; step *= 2) {
        int to = group->rank + step < group->size ? (int)group->peers[group->rank + step] : MPI_PROC_NULL;
        int from = group->rank >= step ? (int)group->peers[group->rank - step] : MPI_PROC_NULL;
        trade(comm, DATA_TAG, bytes_at(with_own, bytes), to, bytes_at(lower, bytes), from);
        if (from == MPI_PROC_NULL) continue;
        apply(op, given, lower, with_own);
        if (step == 1) memcpy(before, lower, bytes);
        else if (!includes_own) apply(op, given, lower, before);
    }
    if (includes_own || group->rank) unpack(includes_own ? with_own : before, bytes, taken);
    free(with_own);
    return MPI_SUCCESS;
}

int PMPI_Scan(OPERANDS, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    FIND_OPERANDS(true, true);
    return scan(comm, op, given, taken, true);
}

int PMPI_Exscan(OPERANDS, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    FIND_OPERANDS(true, comm->local->rank || from == MPI_IN_PLACE);
    return scan(comm, op, given, taken, false);
}
