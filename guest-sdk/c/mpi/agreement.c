/* The opening of every collective, in which ranks find out whether all are making the same call.
 *
 * It is made of messages, so the program's own go on moving meanwhile. Only after it does a rank
 * enter one of the host's collectives, in which they do not. Data may ride along. */

enum { NO_ROOT = -1 };

/* Votes and a collective's other messages have tags of their own, so neither is taken for the other. */
enum { VOTE_TAG, DATA_TAG, FIRST_NEIGHBOUR_TAG };

/* What must be the same on every rank of a collective. Data follows it. */
typedef struct {
    _Alignas(16) const char *call;
    int root;
    size_t bytes;
    const char *op;
    MPI_Datatype element;
    /* The kind of numbers that a collective moves without combining them, if this rank can tell. */
    const char *numbers;
    /* A hash of the counts for each rank, where all must give the same. */
    uint32_t counts;
    /* Whether the data is there, in a collective where only the root starts with it. */
    bool has_data;
} Vote;

/* How to merge the data of two votes: by an operation, or without one by taking whichever has any. */
typedef struct {
    MPI_Op op;
    Buffer shape;
} Merge;

static Vote vote_for(int root, size_t bytes) { return (Vote){current.name, root, bytes}; }

/* A name for data that no other kind can stand for, and null for bytes and for mixtures. */
static const char *numbers_in(Buffer buffer) {
    static const char *const names[F64_AT_F64 + 1] = {
        [I16 ... U64] = "integers", [F32] = "floats",  [C32] = "floats",
        [F64] = "doubles",          [C64] = "doubles", [F128] = "long doubles", [C128] = "long doubles"};
    return size_of(buffer) && buffer.type->element ? names[buffer.type->element->number] : NULL;
}

static Vote vote_to_move(int root, size_t bytes, const char *numbers) {
    Vote vote = vote_for(root, bytes);
    vote.numbers = numbers;
    return vote;
}

static const char *describe_vote(char text[static 200], const Vote *vote) {
    char *end = text + sprintf(text, "%s", vote->call);
    if (vote->bytes) end += sprintf(end, " of %zu bytes", vote->bytes);
    if (vote->element) end += sprintf(end, " of %.40s", predefined(vote->element)->name);
    if (vote->numbers) end += sprintf(end, " of %s", vote->numbers);
    if (vote->op) end += sprintf(end, " by %s", vote->op);
    if (vote->root != NO_ROOT) sprintf(end, " with root %d", vote->root);
    return text;
}

/* No error handler is asked, since the ranks could not go on in step. */
static void check_votes(Vote *own, Vote *other, int peer, const Comm *comm) {
    bool is_alike = own->call == other->call && own->root == other->root &&
                    own->bytes == other->bytes && own->op == other->op &&
                    own->element == other->element &&
                    (!own->numbers || !other->numbers || !strcmp(own->numbers, other->numbers));
    char ours[200], theirs[200];
    if (!is_alike)
        end_task("%s does not match rank %d's %s, on %s", describe_vote(ours, own), peer,
                 describe_vote(theirs, other), name_of_comm(comm));
    if (own->counts != other->counts)
        end_task("%s has other counts on rank %d, on %s", own->call, peer, name_of_comm(comm));
    own->numbers = other->numbers = own->numbers ? own->numbers : other->numbers;
}

static Request collective_request(Mode mode, Comm *comm, Buffer buffer, int peer, int tag) {
    Request request = request_for(mode, comm, buffer, peer, tag);
    request.context++;
    return request;
}

/* Sends to one peer and receives from one within a collective. Either may be MPI_PROC_NULL. */
static void trade(Comm *comm, int tag, Buffer given, int to, Buffer taken, int from) {
    Request send = collective_request(SEND, comm, given, to, tag);
    Request receive = collective_request(RECEIVE, comm, taken, from, tag);
    run_both(&send, &receive);
}

/* The state of one rank in an agreement: what it has merged so far, and room for another's. */
typedef struct {
    Comm *comm;
    int tag;
    size_t bytes;
    Merge merge;
    Vote *own, *other;
} Ballot;

static void pass_vote(Ballot *ballot, int rank, bool sends, bool receives) {
    int peer = (int)ballot->comm->all->peers[rank];
    size_t bytes = sizeof(Vote) + ballot->bytes;
    trade(ballot->comm, ballot->tag, bytes_at(ballot->own, bytes), sends ? peer : MPI_PROC_NULL,
          bytes_at(ballot->other, bytes), receives ? peer : MPI_PROC_NULL);
    if (receives) check_votes(ballot->own, ballot->other, peer, ballot->comm);
}

static void adopt_other(Ballot *ballot) {
    Vote *own = ballot->own;
    ballot->own = ballot->other;
    ballot->other = own;
}

/* Both partners put the lower ranks' data first, so that all end with the same bits. */
static void merge_other(Ballot *ballot, bool is_other_lower) {
    Merge merge = ballot->merge;
    if (merge.op ? !is_other_lower : ballot->other->has_data) adopt_other(ballot);
    if (merge.op) apply(merge.op, merge.shape, ballot->other + 1, ballot->own + 1);
}

/* Recursive doubling. Of the ranks beyond a power of two, each of the first few even ones has its
 * neighbour stand for it. */
static void run_ballot(Ballot *ballot) {
    int rank = ballot->comm->all->rank, size = ballot->comm->all->size;
    int seats = 1 << (31 - __builtin_clz(size)), pairs = size - seats;
    bool is_paired = rank < 2 * pairs;
    if (is_paired && rank % 2 == 0) {
        pass_vote(ballot, rank + 1, true, true);
        return adopt_other(ballot);
    }
    if (is_paired) {
        pass_vote(ballot, rank - 1, false, true);
        merge_other(ballot, true);
    }
    int seat = is_paired ? rank / 2 : rank - pairs;
    for (int bit = 1; bit < seats; bit *= 2) {
        int partner = seat ^ bit;
        pass_vote(ballot, partner < pairs ? 2 * partner + 1 : partner + pairs, true, true);
        merge_other(ballot, partner < seat);
    }
    if (is_paired) pass_vote(ballot, rank - 1, true, false);
}

/* Agrees on a call, and merges data of the shape's size. A null `given` or `taken` is none. */
static void agree_with_data(Comm *comm, int tag, Vote vote, Merge merge, const Buffer *given,
                            const Buffer *taken) {
    size_t bytes = size_of(merge.shape);
    uint64_t slots = 1 + ((uint64_t)bytes + sizeof(Vote) - 1) / sizeof(Vote);
    Vote few[16], *room = 2 * slots <= 16 ? few : allocate(2 * slots * sizeof(Vote));
    Ballot ballot = {comm, tag, bytes, merge, room, room + slots};
    *ballot.own = vote;
    if ((ballot.own->has_data = given != NULL)) pack(*given, ballot.own + 1);
    run_ballot(&ballot);
    if (taken) unpack(ballot.own + 1, bytes, *taken);
    if (room != few) free(room);
}

static void agree(Comm *comm, Vote vote) {
    agree_with_data(comm, VOTE_TAG, vote, (Merge){.shape = bytes_at(NULL, 0)}, NULL, NULL);
}

/* Has the host's next collective run among a communicator's ranks. */
static void among(const Comm *comm) {
    if (!comm->all->is_everyone) wasmpi_comm_among(comm->all->peers, comm->all->size, comm->context);
}

/* The part that this rank has in a collective with a root. */
typedef struct {
    bool is_root;
    /* Whether it is one of those that the root serves, as the root of an intracommunicator is too. */
    bool is_member;
    /* What goes into its vote. The sides of an intercommunicator name the root differently. */
    int voted_root;
} Role;

static int find_role(const Comm *comm, int root, Role *role) {
    if (is_inter(comm) && (root == MPI_ROOT || root == MPI_PROC_NULL)) {
        *role = (Role){root == MPI_ROOT, false, NO_ROOT};
        return MPI_SUCCESS;
    }
    TRY(check_rank(comm->remote, root, MPI_ERR_ROOT));
    *role = (Role){!is_inter(comm) && root == comm->local->rank, true, is_inter(comm) ? NO_ROOT : root};
    return MPI_SUCCESS;
}

/* Agrees on a collective with a root. Across an intercommunicator, every rank of one side has to
 * name the same rank of the other, and that alone has to say MPI_ROOT. */
static void agree_on_root(Comm *comm, Vote vote, Role role, int root) {
    if (!is_inter(comm)) return agree(comm, vote);
    int side = comm->all->peers[0] != comm->local->peers[0];
    int peer = role.is_member ? (int)comm->remote->peers[root] : (int)wasmpi_rank();
    bool knows = role.is_member || role.is_root;
    struct {
        int greatest, least_negated, has_members[2], has_others[2];
    } seen = {knows ? peer : INT_MIN, knows ? -peer : INT_MIN};
    (role.is_member ? seen.has_members : seen.has_others)[side] = true;
    Buffer buffer = {(uintptr_t)&seen, sizeof seen / sizeof(int), predefined(MPI_INT)};
    agree_with_data(comm, VOTE_TAG, vote, (Merge){MPI_MAX, buffer}, &buffer, &buffer);
    if (seen.has_members[0] == seen.has_members[1] || seen.has_members[side] == seen.has_others[side] ||
        seen.has_members[!side] == seen.has_others[!side] || seen.greatest != -seen.least_negated)
        end_task("%s: the ranks of %s do not agree on one root", current.name, name_of_comm(comm));
}

#define ENTER_ROOTED(comm, role, handle, root) \
    ENTER_COMM(comm, handle);                  \
    Role role;                                 \
    TRY(find_role(comm, root, &role))

int PMPI_Barrier(MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    agree(comm, vote_for(NO_ROOT, 0));
    return MPI_SUCCESS;
}
