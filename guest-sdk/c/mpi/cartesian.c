/* Ranks on a grid, in row-major order. */

#define ENTER_GRID(comm, handle) \
    ENTER_COMM(comm, handle);    \
    REQUIRE(comm->grid, MPI_ERR_TOPOLOGY, "%s has no Cartesian topology", name_of_comm(comm))

/* How far apart the ranks of neighbours along an axis are. */
static int stride_of(const Grid *grid, int axis) {
    int stride = 1;
    while (++axis < grid->dimensions) stride *= grid->axes[axis].size;
    return stride;
}

static int coordinate_of(const Grid *grid, int rank, int axis) {
    return rank / stride_of(grid, axis) % grid->axes[axis].size;
}

/* A coordinate within its axis, or -1 if it lies beyond the end of one that is not periodic. */
static int wrapped(const Grid *grid, int axis, int64_t coordinate) {
    int size = grid->axes[axis].size;
    if (grid->axes[axis].is_periodic) return (int)((coordinate % size + size) % size);
    return coordinate >= 0 && coordinate < size ? (int)coordinate : -1;
}

static int neighbour(const Comm *comm, int axis, int64_t distance) {
    int own = coordinate_of(comm->grid, comm->local->rank, axis);
    int other = wrapped(comm->grid, axis, own + distance);
    return other < 0 ? MPI_PROC_NULL : comm->local->rank + (other - own) * stride_of(comm->grid, axis);
}

static int place_on_grid(const Comm *comm, int dimensions, const int *sizes, int *rank) {
    REQUIRE(!is_inter(comm), MPI_ERR_COMM, "an intercommunicator has no topology");
    REQUIRE(dimensions >= 0, MPI_ERR_DIMS, "a grid cannot have %d dimensions", dimensions);
    int64_t places = 1;
    for (int i = 0; i < dimensions; i++) {
        REQUIRE(sizes[i] > 0, MPI_ERR_DIMS, "dimension %d has a size of %d", i, sizes[i]);
        REQUIRE((places *= sizes[i]) <= comm->local->size, MPI_ERR_TOPOLOGY,
                "the grid needs more than the %d ranks of %s", comm->local->size, name_of_comm(comm));
    }
    *rank = comm->local->rank < places ? comm->local->rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int PMPI_Cart_map(MPI_Comm handle, int dimensions, const int *sizes, const int *periodic, int *rank) {
    ENTER_COMM(comm, handle);
    return place_on_grid(comm, dimensions, sizes, rank);
}

int PMPI_Cart_create(MPI_Comm handle, int dimensions, const int *sizes, const int *periodic,
                     int may_reorder, MPI_Comm *made) {
    ENTER_COMM(comm, handle);
    int rank;
    TRY(place_on_grid(comm, dimensions, sizes, &rank));
    TRY(split(comm, rank == MPI_UNDEFINED ? MPI_UNDEFINED : 0, rank, made));
    if (*made == MPI_COMM_NULL) return MPI_SUCCESS;
    Grid *grid = ((Comm *)*made)->grid = allocate(size_of_grid(dimensions));
    grid->dimensions = dimensions;
    for (int i = 0; i < dimensions; i++) {
        grid->axes[i].size = sizes[i];
        grid->axes[i].is_periodic = periodic[i];
    }
    return MPI_SUCCESS;
}

int PMPI_Cart_sub(MPI_Comm handle, const int *remains, MPI_Comm *made) {
    ENTER_GRID(comm, handle);
    const Grid *whole = comm->grid;
    Grid *part = allocate_zeroes(size_of_grid(whole->dimensions));
    int colour = 0;
    for (int i = 0; i < whole->dimensions; i++) {
        if (remains[i]) part->axes[part->dimensions++] = whole->axes[i];
        else colour += coordinate_of(whole, comm->local->rank, i) * stride_of(whole, i);
    }
    TRY(split(comm, colour, comm->local->rank, made));
    ((Comm *)*made)->grid = part;
    return MPI_SUCCESS;
}

int PMPI_Cartdim_get(MPI_Comm handle, int *dimensions) {
    ENTER_GRID(comm, handle);
    *dimensions = comm->grid->dimensions;
    return MPI_SUCCESS;
}

static int find_coordinates(const Comm *comm, int rank, int room, int *coordinates) {
    TRY(check_rank(comm->local, rank, MPI_ERR_RANK));
    REQUIRE(room >= comm->grid->dimensions, MPI_ERR_ARG, "the grid has %d dimensions, and not %d",
            comm->grid->dimensions, room);
    for (int i = 0; i < comm->grid->dimensions; i++) coordinates[i] = coordinate_of(comm->grid, rank, i);
    return MPI_SUCCESS;
}

int PMPI_Cart_coords(MPI_Comm handle, int rank, int room, int *coordinates) {
    ENTER_GRID(comm, handle);
    return find_coordinates(comm, rank, room, coordinates);
}

int PMPI_Cart_get(MPI_Comm handle, int room, int *sizes, int *periodic, int *coordinates) {
    ENTER_GRID(comm, handle);
    TRY(find_coordinates(comm, comm->local->rank, room, coordinates));
    for (int i = 0; i < comm->grid->dimensions; i++) {
        sizes[i] = comm->grid->axes[i].size;
        periodic[i] = comm->grid->axes[i].is_periodic;
    }
    return MPI_SUCCESS;
}

int PMPI_Cart_rank(MPI_Comm handle, const int *coordinates, int *rank) {
    ENTER_GRID(comm, handle);
    int sum = 0;
    for (int i = 0; i < comm->grid->dimensions; i++) {
        int coordinate = wrapped(comm->grid, i, coordinates[i]);
        REQUIRE(coordinate >= 0, MPI_ERR_ARG, "dimension %d has no coordinate %d", i, coordinates[i]);
        sum += coordinate * stride_of(comm->grid, i);
    }
    *rank = sum;
    return MPI_SUCCESS;
}

int PMPI_Cart_shift(MPI_Comm handle, int axis, int distance, int *from, int *to) {
    ENTER_GRID(comm, handle);
    REQUIRE(axis >= 0 && axis < comm->grid->dimensions, MPI_ERR_DIMS, "there is no dimension %d", axis);
    *from = neighbour(comm, axis, -(int64_t)distance);
    *to = neighbour(comm, axis, distance);
    return MPI_SUCCESS;
}

/* A rank's neighbours are the lower and then the upper one along each axis. */
static int exchange_with_neighbours(Comm *comm, Parts given, Parts taken) {
    REQUIRE(comm->grid, MPI_ERR_TOPOLOGY, "%s has no Cartesian topology", name_of_comm(comm));
    int sides = 2 * comm->grid->dimensions;
    TRY(check_parts(&given, sides));
    TRY(check_parts(&taken, sides));
    agree(comm, vote_for(NO_ROOT, 0));
    Request *requests = allocate(2ull * sides * sizeof *requests);
    for (int side = 0; side < sides; side++) {
        int rank = neighbour(comm, side / 2, side % 2 ? 1 : -1);
        int peer = rank == MPI_PROC_NULL ? rank : (int)comm->local->peers[rank];
        /* On a short periodic axis both neighbours are one rank, so the tag says which side sent. */
        requests[side] = collective_request(RECEIVE, comm, part_of(&taken, side), peer, FIRST_NEIGHBOUR_TAG + (side ^ 1));
        requests[sides + side] = collective_request(SEND, comm, part_of(&given, side), peer, FIRST_NEIGHBOUR_TAG + side);
    }
    return run_together(requests, 2 * sides);
}

WITHOUT_ROOT(Neighbor_allgather, Neighbor_alltoall, exchange_with_neighbours)

/* An int has at most 31 factors above 1, and 1,600 divisors. */
enum { MOST_FACTORS = 32, MOST_DIVISORS = 1600 };

/* A search for the factors of a number that lie closest together, in descending order. */
typedef struct {
    int count, divisor_count, best_spread;
    int divisors[MOST_DIVISORS], tried[MOST_FACTORS], best[MOST_FACTORS];
} Factoring;

static int ascending(const void *one, const void *other) { return *(const int *)one - *(const int *)other; }

static void find_factors(Factoring *search, int position, int rest) {
    int left = search->count - position;
    if (!left) {
        /* Of two that are spread alike, the one whose small factors are greater is the squarer. */
        int spread = search->tried[0] - search->tried[position - 1], last = position - 1;
        while (last && search->tried[last] == search->best[last]) last--;
        if (spread == search->best_spread && search->tried[last] <= search->best[last]) return;
        search->best_spread = spread;
        memcpy(search->best, search->tried, sizeof search->best);
        return;
    }
    for (int i = 0; i < search->divisor_count; i++) {
        int factor = search->divisors[i];
        if (position && factor > search->tried[position - 1]) return;
        int64_t reach = 1;
        for (int times = 0; times < left && reach < rest; times++) reach *= factor;
        search->tried[position] = factor;
        if (rest % factor == 0 && reach >= rest && search->tried[0] - factor <= search->best_spread)
            find_factors(search, position + 1, rest / factor);
    }
}

int PMPI_Dims_create(int places, int dimensions, int *sizes) {
    ENTER();
    REQUIRE(places > 0 && dimensions >= 0, MPI_ERR_DIMS, "there is no grid of %d ranks in %d dimensions",
            places, dimensions);
    Factoring search = {.best_spread = INT_MAX};
    int rest = places;
    for (int i = 0; i < dimensions; i++) {
        REQUIRE(sizes[i] == 0 || (sizes[i] > 0 && rest % sizes[i] == 0), MPI_ERR_DIMS,
                "the sizes that are given do not divide %d", places);
        if (sizes[i]) rest /= sizes[i];
        else search.count = MIN(search.count + 1, MOST_FACTORS);
    }
    REQUIRE(search.count || rest == 1, MPI_ERR_DIMS, "the sizes that are given do not make %d", places);
    for (int small = 1; small <= rest / small; small++) {
        if (rest % small) continue;
        search.divisors[search.divisor_count++] = small;
        if (small != rest / small) search.divisors[search.divisor_count++] = rest / small;
    }
    qsort(search.divisors, search.divisor_count, sizeof(int), ascending);
    if (search.count) find_factors(&search, 0, rest);
    for (int i = 0, next = 0; i < dimensions; i++)
        if (!sizes[i]) sizes[i] = next < search.count ? search.best[next++] : 1;
    return MPI_SUCCESS;
}
