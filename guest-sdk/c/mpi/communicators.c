/* Making, freeing and asking about communicators. */

/* The lowest context that this rank has not used. Those of MPI_COMM_WORLD and MPI_COMM_SELF are
 * below it. */
static uint32_t unused_context = 4;

static int find_comm(MPI_Comm handle, Comm **comm) {
    *comm = handle == MPI_COMM_WORLD ? &world : handle == MPI_COMM_SELF ? &self : (Comm *)handle;
    REQUIRE(*comm == &world || (is_a(COMM, *comm) && (*comm)->handle), MPI_ERR_COMM,
            "the communicator is null, freed or not valid");
    current.comm = *comm;
    return MPI_SUCCESS;
}

static void release_comm(Comm *comm) {
    if (--comm->references) return;
    release_group(comm->local);
    release_group(comm->remote);
    release_group(comm->all);
    free(comm->grid);
    discard(comm);
}

/* An intracommunicator for the library's own use, which holds no reference to its group. */
static Comm view_of(const Comm *comm, Group *group) {
    Comm view = *comm;
    view.local = view.remote = view.all = group;
    return view;
}

/* Makes a communicator, which takes over a reference to `local`, and to `remote` if there is one. */
static Comm *new_comm(const Comm *parent, uint32_t context, Group *local, Group *remote) {
    Comm *comm = allocate(sizeof *comm);
    *comm = (Comm){COMM, 1, (MPI_Comm)comm, local, remote, .context = context, parent->handler};
    if (!remote) comm->all = retain_group(comm->remote = retain_group(local));
    else if (local->peers[0] < remote->peers[0]) comm->all = union_of(local, remote);
    else comm->all = union_of(remote, local);
    return comm;
}

/* Opens a collective that makes communicators, and gives a context that none of its ranks has used. */
static uint32_t agree_on_context(Comm *comm, int tag) {
    uint32_t context = unused_context;
    Buffer buffer = {(uintptr_t)&context, 1, predefined(MPI_UINT32_T)};
    agree_with_data(comm, tag, vote_for(NO_ROOT, 0), (Merge){MPI_MAX, buffer}, &buffer, &buffer);
    if (context > UINT32_MAX - 4) end_task("%s: two billion communicators have been made", current.name);
    unused_context = context + 2;
    return context;
}

typedef struct {
    int64_t colour;
    int key;
    /* The rank in the communicator's `all`. */
    int position;
} Choice;

static int by_key(const void *one, const void *other) {
    const Choice *a = one, *b = other;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->position - b->position;
}

/* The members of `side` that have chosen this colour, in the order of the choices. */
static Group *those_of_colour(const Comm *comm, const Choice *choices, int64_t colour, const Group *side) {
    const int *ranks = ranks_in(side);
    Group *group = new_group(side->size);
    for (const Choice *choice = choices; choice < choices + comm->all->size; choice++) {
        uint32_t peer = comm->all->peers[choice->position];
        if (choice->colour == colour && ranks[peer] != MPI_UNDEFINED) add_peer(group, peer);
    }
    return group;
}

static int split(Comm *comm, int64_t colour, int key, MPI_Comm *made) {
    NOT_NULL(made);
    uint32_t context = agree_on_context(comm, VOTE_TAG);
    Choice own = {colour, key, comm->all->rank}, *choices = allocate(comm->all->size * sizeof own);
    exchange_on_host(comm, WASMPI_ALL_GATHER, 0, &ONE(&own, sizeof own, MPI_BYTE),
                     &EQUAL(choices, sizeof own, MPI_BYTE));
    qsort(choices, comm->all->size, sizeof own, by_key);
    Group *local = those_of_colour(comm, choices, colour, comm->local);
    Group *remote = is_inter(comm) ? those_of_colour(comm, choices, colour, comm->remote) : NULL;
    free(choices);
    if (colour != MPI_UNDEFINED && (!remote || remote->size)) {
        *made = new_comm(comm, context, local, remote)->handle;
        return MPI_SUCCESS;
    }
    release_group(local);
    if (remote) release_group(remote);
    *made = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int PMPI_Comm_split(MPI_Comm handle, int colour, int key, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    REQUIRE(colour >= 0 || colour == MPI_UNDEFINED, MPI_ERR_ARG,
            "the colour is %d, and cannot be negative", colour);
    return split(comm, colour, key, made);
}

/* Ranks of one node have the same name, whose 63-bit FNV hash is their colour. Nothing is known of
 * the hardware within a node, so other kinds of split give no communicator. */
int PMPI_Comm_split_type(MPI_Comm handle, int kind, int key, MPI_Info info, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    char name[MPI_MAX_PROCESSOR_NAME];
    int length;
    PMPI_Get_processor_name(name, &length);
    uint64_t hash = 0xcbf29ce484222325;
    for (int i = 0; i < length; i++) hash = (hash ^ (unsigned char)name[i]) * 0x100000001b3;
    return split(comm, kind == MPI_COMM_TYPE_SHARED ? (int64_t)(hash >> 1) : MPI_UNDEFINED, key, made);
}

static int check_subset(const Group *group, const Comm *comm) {
    const int *ranks = ranks_in(comm->local);
    for (int i = 0; i < group->size; i++)
        REQUIRE(ranks[group->peers[i]] != MPI_UNDEFINED, MPI_ERR_GROUP,
                "rank %u is in the group, and not in %s", group->peers[i], name_of_comm(comm));
    return MPI_SUCCESS;
}

int PMPI_Comm_create(MPI_Comm handle, MPI_Group members, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    FIND_GROUP(group, members);
    TRY(check_subset(group, comm));
    int colour = group->rank == MPI_UNDEFINED ? MPI_UNDEFINED : is_inter(comm) ? 0 : (int)group->peers[0];
    TRY(split(comm, colour, group->rank, made));
    if (*made != MPI_COMM_NULL && compare_groups(((Comm *)*made)->local, group) != MPI_IDENT)
        end_task("%s: the ranks of its group have not all given the same group", current.name);
    return MPI_SUCCESS;
}

/* The tag of a collective that only some of a communicator's ranks are in. */
static int private_tag(int tag) { return tag | INT_MIN; }

int PMPI_Comm_create_group(MPI_Comm handle, MPI_Group members, int tag, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    FIND_GROUP(group, members);
    TRY(check_subset(group, comm));
    REQUIRE(tag >= 0, MPI_ERR_TAG, "the tag is %d, and cannot be negative", tag);
    *made = MPI_COMM_NULL;
    if (group->rank == MPI_UNDEFINED) return MPI_SUCCESS;
    Comm view = view_of(comm, group);
    *made = new_comm(comm, agree_on_context(&view, private_tag(tag)), retain_group(group), NULL)->handle;
    return MPI_SUCCESS;
}

static size_t size_of_grid(int dimensions) { return sizeof(Grid) + dimensions * sizeof *((Grid *)0)->axes; }

static int duplicate_comm(Comm *comm, MPI_Comm *made) {
    NOT_NULL(made);
    Comm *copy = new_comm(comm, agree_on_context(comm, VOTE_TAG), retain_group(comm->local),
                          is_inter(comm) ? retain_group(comm->remote) : NULL);
    if (comm->grid) copy->grid = duplicate(comm->grid, size_of_grid(comm->grid->dimensions));
    *made = MPI_COMM_NULL;
    TRY(copy_attributes(comm->handle, comm->attributes, &copy->attributes));
    *made = copy->handle;
    return MPI_SUCCESS;
}

int PMPI_Comm_dup(MPI_Comm handle, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    return duplicate_comm(comm, made);
}

int PMPI_Comm_dup_with_info(MPI_Comm handle, MPI_Info info, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    return duplicate_comm(comm, made);
}

int PMPI_Intercomm_create(MPI_Comm handle, int leader, MPI_Comm bridge_handle, int other_leader,
                          int tag, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    REQUIRE(!is_inter(comm), MPI_ERR_COMM, "the local communicator is an intercommunicator");
    TRY(check_rank(comm->local, leader, MPI_ERR_RANK));
    Comm *bridge = NULL;
    if (comm->local->rank == leader) {
        TRY(find_comm(bridge_handle, &bridge));
        TRY(check_rank(bridge->remote, other_leader, MPI_ERR_RANK));
        REQUIRE(tag >= 0, MPI_ERR_TAG, "the tag is %d, and cannot be negative", tag);
    }
    /* What each side tells the other, with room for any group. */
    struct Side {
        const char *call;
        uint32_t context;
        int size;
        uint32_t peers[];
    };
    size_t bytes = sizeof(struct Side) + world.all->size * sizeof(uint32_t);
    struct Side *own = allocate_zeroes(bytes), *other = allocate_zeroes(bytes);
    *own = (struct Side){current.name, agree_on_context(comm, VOTE_TAG), comm->local->size};
    memcpy(own->peers, comm->local->peers, own->size * sizeof *own->peers);
    if (bridge) {
        int peer = (int)bridge->remote->peers[other_leader];
        trade(bridge, private_tag(tag), bytes_at(own, bytes), peer, bytes_at(other, bytes), peer);
        if (other->call != own->call) end_task("%s does not match rank %d's %s", own->call, peer, other->call);
    }
    broadcast(comm, leader, bytes_at(other, bytes));
    Group *remote = new_group(other->size);
    for (int i = 0; i < other->size; i++) add_peer(remote, other->peers[i]);
    uint32_t context = MAX(own->context, other->context);
    unused_context = context + 2;
    free(own);
    free(other);
    Comm *inter = new_comm(comm, context, retain_group(comm->local), remote);
    if (inter->all->size < inter->local->size + remote->size)
        end_task("%s: the two groups share a rank", current.name);
    *made = inter->handle;
    return MPI_SUCCESS;
}

#define ENTER_INTERCOMM(name, handle) \
    ENTER_COMM(name, handle);         \
    REQUIRE(is_inter(name), MPI_ERR_COMM, "%s is no intercommunicator", name_of_comm(name))

int PMPI_Intercomm_merge(MPI_Comm handle, int is_high, MPI_Comm *made) {
    ENTER_INTERCOMM(comm, handle);
    Comm both = view_of(comm, comm->all);
    return split(&both, 0, is_high != 0, made);
}

int PMPI_Comm_free(MPI_Comm *handle) {
    ENTER_COMM(comm, *handle);
    REQUIRE(comm != &world && comm != &self, MPI_ERR_COMM, "%s is predefined", comm->name);
    TRY(delete_attributes(COMM, *handle, &comm->attributes));
    /* Requests may keep it for a while. */
    comm->handle = NULL;
    release_comm(comm);
    *handle = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

#define GET(name, enter, type, expression)          \
    int PMPI_##name(MPI_Comm handle, type *value) { \
        enter(comm, handle);                        \
        NOT_NULL(value);                            \
        *value = (type)(expression);                \
        return MPI_SUCCESS;                         \
    }
GET(Comm_rank, ENTER_COMM, int, comm->local->rank)
GET(Comm_size, ENTER_COMM, int, comm->local->size)
GET(Comm_group, ENTER_COMM, MPI_Group, retain_group(comm->local))
GET(Comm_test_inter, ENTER_COMM, int, is_inter(comm))
GET(Comm_remote_size, ENTER_INTERCOMM, int, comm->remote->size)
GET(Comm_remote_group, ENTER_INTERCOMM, MPI_Group, retain_group(comm->remote))
GET(Topo_test, ENTER_COMM, int, comm->grid ? MPI_CART : MPI_UNDEFINED)

int PMPI_Comm_compare(MPI_Comm one, MPI_Comm other, int *result) {
    ENTER_COMM(first, one);
    Comm *second;
    TRY(find_comm(other, &second));
    int local = compare_groups(first->local, second->local);
    int remote = compare_groups(first->remote, second->remote);
    _Static_assert(MPI_IDENT < MPI_CONGRUENT && MPI_CONGRUENT < MPI_SIMILAR && MPI_SIMILAR < MPI_UNEQUAL,
                   "the greater is the less alike");
    *result = first == second ? MPI_IDENT : MAX(MAX(local, remote), MPI_CONGRUENT);
    return MPI_SUCCESS;
}

int PMPI_Comm_set_name(MPI_Comm handle, const char *name) {
    ENTER_COMM(comm, handle);
    snprintf(comm->name, sizeof comm->name, "%s", name);
    return MPI_SUCCESS;
}

int PMPI_Comm_get_name(MPI_Comm handle, char *name, int *length) {
    ENTER_COMM(comm, handle);
    *length = sprintf(name, "%s", comm->name);
    return MPI_SUCCESS;
}

int PMPI_Comm_set_info(MPI_Comm handle, MPI_Info info) {
    ENTER_COMM(comm, handle);
    return MPI_SUCCESS;
}

/* It gives the hints that are in use, which are none. */
int PMPI_Comm_get_info(MPI_Comm handle, MPI_Info *info) {
    ENTER_COMM(comm, handle);
    return PMPI_Info_create(info);
}

int PMPI_Comm_get_parent(MPI_Comm *parent) {
    *parent = MPI_COMM_NULL;
    return MPI_SUCCESS;
}
