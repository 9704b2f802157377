/* Ordered sets of the task's ranks. */

static Group empty_group = {GROUP, 1, 0, MPI_UNDEFINED};

/* A group to which up to `room` peers are to be added. */
static Group *new_group(int room) {
    Group *group = allocate(sizeof *group + (uint64_t)room * sizeof *group->peers);
    *group = (Group){GROUP, 1, 0, MPI_UNDEFINED};
    return group;
}

static void add_peer(Group *group, uint32_t peer) {
    if (peer == wasmpi_rank()) group->rank = group->size;
    group->peers[group->size++] = peer;
    group->is_everyone = (uint32_t)group->size == wasmpi_size();
    for (int i = 0; group->is_everyone && i < group->size; i++)
        group->is_everyone = group->peers[i] == (uint32_t)i;
}

static Group *retain_group(Group *group) {
    group->references++;
    return group;
}

static void release_group(Group *group) {
    if (group != &empty_group && !--group->references) discard(group);
}

static int find_group(MPI_Group handle, Group **group) {
    *group = handle == MPI_GROUP_EMPTY ? &empty_group : (Group *)handle;
    REQUIRE(is_a(GROUP, *group), MPI_ERR_GROUP, "the group is null, freed or not valid");
    return MPI_SUCCESS;
}

#define FIND_GROUP(name, handle) \
    Group *name;                 \
    TRY(find_group(handle, &name))

static int publish_group(Group *group, MPI_Group *handle) {
    *handle = group->size ? (MPI_Group)group : MPI_GROUP_EMPTY;
    if (!group->size) release_group(group);
    return MPI_SUCCESS;
}

/* Each peer's rank in a group, or MPI_UNDEFINED. The table lasts until the next call. */
static const int *ranks_in(const Group *group) {
    static int *ranks;
    if (!ranks) ranks = allocate(world.all->size * sizeof *ranks);
    for (int peer = 0; peer < world.all->size; peer++) ranks[peer] = MPI_UNDEFINED;
    for (int rank = 0; rank < group->size; rank++) ranks[group->peers[rank]] = rank;
    return ranks;
}

/* Adds the peers of `from` that are in `other`, or those that are not. */
static Group *add_those(Group *to, const Group *from, bool are_in, const Group *other) {
    const int *ranks = ranks_in(other);
    for (int i = 0; i < from->size; i++)
        if ((ranks[from->peers[i]] != MPI_UNDEFINED) == are_in) add_peer(to, from->peers[i]);
    return to;
}

static Group *union_of(const Group *first, const Group *second) {
    Group *both = add_those(new_group(first->size + second->size), first, true, first);
    return add_those(both, second, false, first);
}

static int compare_groups(const Group *first, const Group *second) {
    if (first->size != second->size) return MPI_UNEQUAL;
    const int *ranks = ranks_in(second);
    int result = MPI_IDENT;
    for (int i = 0; i < first->size; i++) {
        if (ranks[first->peers[i]] == MPI_UNDEFINED) return MPI_UNEQUAL;
        if (ranks[first->peers[i]] != i) result = MPI_SIMILAR;
    }
    return result;
}

static int check_rank(const Group *group, int64_t rank, int class) {
    REQUIRE(rank >= 0 && rank < group->size, class, "rank %lld is not among its ranks 0 to %d", rank,
            group->size - 1);
    return MPI_SUCCESS;
}

/* Makes a group of the ranks that `ranks` or else `ranges` list, or of the others. */
static int select_ranks(MPI_Group handle, int count, const int *ranks, int (*ranges)[3],
                        bool includes, MPI_Group *made) {
    FIND_GROUP(group, handle);
    NOT_NEGATIVE(count);
    Group *listed = new_group(group->size);
    bool *is_listed = allocate_zeroes(group->size);
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && !error; i++) {
        const int *range = ranks ? (int[]){ranks[i], ranks[i], 1} : ranges[i];
        int64_t rank = range[0], last = range[1], step = range[2];
        if (!step) error = raise_error(MPI_ERR_ARG, "range %d has a stride of 0", i);
        for (; !error && (step > 0 ? rank <= last : rank >= last); rank += step) {
            if ((error = check_rank(group, rank, MPI_ERR_RANK))) break;
            if (is_listed[rank]) error = raise_error(MPI_ERR_RANK, "rank %lld is listed twice", rank);
            else add_peer(listed, group->peers[rank]);
            is_listed[rank] = true;
        }
    }
    if (!error)
        publish_group(includes ? retain_group(listed)
                               : add_those(new_group(group->size), group, false, listed),
                      made);
    release_group(listed);
    free(is_listed);
    return error;
}

int PMPI_Group_incl(MPI_Group group, int count, const int *ranks, MPI_Group *made) {
    ENTER();
    return select_ranks(group, count, ranks, NULL, true, made);
}

int PMPI_Group_excl(MPI_Group group, int count, const int *ranks, MPI_Group *made) {
    ENTER();
    return select_ranks(group, count, ranks, NULL, false, made);
}

int PMPI_Group_range_incl(MPI_Group group, int count, int (*ranges)[3], MPI_Group *made) {
    ENTER();
    return select_ranks(group, count, NULL, ranges, true, made);
}

int PMPI_Group_range_excl(MPI_Group group, int count, int (*ranges)[3], MPI_Group *made) {
    ENTER();
    return select_ranks(group, count, NULL, ranges, false, made);
}

#define ENTER_GROUPS(first, second) \
    ENTER();                        \
    FIND_GROUP(first, one);         \
    FIND_GROUP(second, other)

int PMPI_Group_union(MPI_Group one, MPI_Group other, MPI_Group *made) {
    ENTER_GROUPS(first, second);
    return publish_group(union_of(first, second), made);
}

int PMPI_Group_intersection(MPI_Group one, MPI_Group other, MPI_Group *made) {
    ENTER_GROUPS(first, second);
    return publish_group(add_those(new_group(first->size), first, true, second), made);
}

int PMPI_Group_difference(MPI_Group one, MPI_Group other, MPI_Group *made) {
    ENTER_GROUPS(first, second);
    return publish_group(add_those(new_group(first->size), first, false, second), made);
}

int PMPI_Group_compare(MPI_Group one, MPI_Group other, int *result) {
    ENTER_GROUPS(first, second);
    *result = compare_groups(first, second);
    return MPI_SUCCESS;
}

int PMPI_Group_translate_ranks(MPI_Group one, int count, const int *ranks, MPI_Group other,
                               int *translated) {
    ENTER_GROUPS(first, second);
    NOT_NEGATIVE(count);
    const int *in_second = ranks_in(second);
    for (int i = 0; i < count; i++) {
        if (ranks[i] != MPI_PROC_NULL) TRY(check_rank(first, ranks[i], MPI_ERR_RANK));
        translated[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : in_second[first->peers[ranks[i]]];
    }
    return MPI_SUCCESS;
}

int PMPI_Group_size(MPI_Group handle, int *size) {
    ENTER();
    FIND_GROUP(group, handle);
    *size = group->size;
    return MPI_SUCCESS;
}

int PMPI_Group_rank(MPI_Group handle, int *rank) {
    ENTER();
    FIND_GROUP(group, handle);
    *rank = group->rank;
    return MPI_SUCCESS;
}

int PMPI_Group_free(MPI_Group *handle) {
    ENTER();
    FIND_GROUP(group, *handle);
    release_group(group);
    *handle = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}
