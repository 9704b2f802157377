/* The calls that make derived datatypes. */

static void *appended(void *list, int *count, const void *more, int added, size_t width) {
    list = realloc(list, (*count + added) * width + 1);
    memcpy((char *)list + *count * width, more, added * width);
    *count += added;
    return list;
}

static void record_ints(Type *type, int count, const int *ints) {
    Recipe *recipe = &type->recipe;
    recipe->ints = appended(recipe->ints, &recipe->int_count, ints, count, sizeof *ints);
}

static void record_addresses(Type *type, int count, const MPI_Aint *addresses) {
    Recipe *recipe = &type->recipe;
    recipe->addresses =
        appended(recipe->addresses, &recipe->address_count, addresses, count, sizeof *addresses);
}

static void record_type(Type *type, Type *part) {
    Recipe *recipe = &type->recipe;
    recipe->types = appended(recipe->types, &recipe->type_count, &part, 1, sizeof part);
    retain_type(part);
}

/* Hands the program a type. `old` is the one that it was made of, unless there are several. */
static int publish_type(Type *type, int combiner, Type *old, MPI_Datatype *handle) {
    type->recipe.combiner = combiner;
    if (old) record_type(type, old);
    *handle = type->handle;
    return MPI_SUCCESS;
}

static Type *repeated_block(Block block, int repeats, int64_t stride) {
    return lay_out(duplicate(&block, sizeof block), 1, repeats, stride);
}

static Type *with_bounds(Type *type, int64_t lb, int64_t extent) {
    type->lb = lb;
    type->ub = lb + extent;
    type->marks_lb = type->marks_ub = true;
    return type;
}

int PMPI_Type_contiguous(int count, MPI_Datatype datatype, MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    NOT_NEGATIVE(count);
    Type *type = repeated_block((Block){0, count, old}, 1, 0);
    record_ints(type, 1, &count);
    return publish_type(type, MPI_COMBINER_CONTIGUOUS, old, made);
}

int PMPI_Type_vector(int count, int length, int stride, MPI_Datatype datatype, MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    NOT_NEGATIVE(count);
    NOT_NEGATIVE(length);
    Type *type = repeated_block((Block){0, length, old}, count, stride * extent_of(old));
    record_ints(type, 3, (int[]){count, length, stride});
    return publish_type(type, MPI_COMBINER_VECTOR, old, made);
}

int PMPI_Type_create_hvector(int count, int length, MPI_Aint stride, MPI_Datatype datatype,
                             MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    NOT_NEGATIVE(count);
    NOT_NEGATIVE(length);
    Type *type = repeated_block((Block){0, length, old}, count, stride);
    record_ints(type, 2, (int[]){count, length});
    record_addresses(type, 1, &stride);
    return publish_type(type, MPI_COMBINER_HVECTOR, old, made);
}

/* Makes any type that lists its blocks. The combiner says whether `lengths` and `datatypes` have
 * one entry for all, and whether the blocks lie at `positions` or at `offsets`. */
static int list_blocks(int combiner, int count, const int *lengths, const int *positions,
                       const MPI_Aint *offsets, const MPI_Datatype *datatypes, MPI_Datatype *made) {
    bool is_struct = combiner == MPI_COMBINER_STRUCT;
    bool has_one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool has_positions = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    int length_count = has_one_length ? 1 : count;
    NOT_NEGATIVE(count);
    Type *old = NULL;
    for (int i = 0; i < (is_struct ? count : 1); i++) TRY(find_type(datatypes[i], &old));
    for (int i = 0; i < length_count; i++) NOT_NEGATIVE(lengths[i]);

    Block *blocks = allocate((uint64_t)count * sizeof *blocks);
    for (int i = 0; i < count; i++) {
        if (is_struct) find_type(datatypes[i], &old);
        int64_t offset = has_positions ? positions[i] * extent_of(old) : offsets[i];
        blocks[i] = (Block){offset, lengths[has_one_length ? 0 : i], old};
    }
    Type *type = lay_out(blocks, count, 1, 0);
    record_ints(type, 1, &count);
    record_ints(type, length_count, lengths);
    if (has_positions) record_ints(type, count, positions);
    else record_addresses(type, count, offsets);
    if (!is_struct) return publish_type(type, combiner, old, made);
    for (int i = 0; i < count; i++) record_type(type, blocks[i].type);
    return publish_type(padded(type), combiner, NULL, made);
}

int PMPI_Type_indexed(int count, const int *lengths, const int *positions, MPI_Datatype old,
                      MPI_Datatype *made) {
    ENTER();
    return list_blocks(MPI_COMBINER_INDEXED, count, lengths, positions, NULL, &old, made);
}

int PMPI_Type_create_hindexed(int count, const int *lengths, const MPI_Aint *offsets,
                              MPI_Datatype old, MPI_Datatype *made) {
    ENTER();
    return list_blocks(MPI_COMBINER_HINDEXED, count, lengths, NULL, offsets, &old, made);
}

int PMPI_Type_create_indexed_block(int count, int length, const int *positions, MPI_Datatype old,
                                   MPI_Datatype *made) {
    ENTER();
    return list_blocks(MPI_COMBINER_INDEXED_BLOCK, count, &length, positions, NULL, &old, made);
}

int PMPI_Type_create_hindexed_block(int count, int length, const MPI_Aint *offsets,
                                    MPI_Datatype old, MPI_Datatype *made) {
    ENTER();
    return list_blocks(MPI_COMBINER_HINDEXED_BLOCK, count, &length, NULL, offsets, &old, made);
}

int PMPI_Type_create_struct(int count, const int *lengths, const MPI_Aint *offsets,
                            const MPI_Datatype *old, MPI_Datatype *made) {
    ENTER();
    return list_blocks(MPI_COMBINER_STRUCT, count, lengths, NULL, offsets, old, made);
}

SYNONYM(Type_hvector, Type_create_hvector);
SYNONYM(Type_hindexed, Type_create_hindexed);
SYNONYM(Type_struct, Type_create_struct);

int PMPI_Type_create_resized(MPI_Datatype datatype, MPI_Aint lb, MPI_Aint extent,
                             MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    Type *type = with_bounds(repeated_block((Block){0, 1, old}, 1, 0), lb, extent);
    record_addresses(type, 2, (MPI_Aint[]){lb, extent});
    return publish_type(type, MPI_COMBINER_RESIZED, old, made);
}

int PMPI_Type_dup(MPI_Datatype datatype, MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    Type *type = repeated_block((Block){0, 1, old}, 1, 0);
    type->is_committed = old->is_committed;
    *made = MPI_DATATYPE_NULL;
    TRY(copy_attributes(datatype, old->attributes, &type->attributes));
    return publish_type(type, MPI_COMBINER_DUP, old, made);
}

/* One axis of an array of `size` items: from `start`, the first `length` of each `period`. It takes
 * over the reference to `item`. */
static Type *along_axis(Type *item, int size, int64_t start, int length, int64_t period) {
    int64_t extent = extent_of(item), left = MAX(size - start, 0);
    int whole = (int)(left / period), rest = (int)MIN(left % period, length);
    Type *periods = repeated_block((Block){0, length, item}, whole, period * extent);
    Block blocks[] = {{start * extent, 1, periods}, {(start + whole * period) * extent, rest, item}};
    Type *axis = lay_out(duplicate(blocks, sizeof blocks), 2, 1, 0);
    release_type(periods);
    release_type(item);
    return with_bounds(axis, 0, size * extent);
}

static int check_array(int dimensions, int order) {
    REQUIRE(dimensions > 0, MPI_ERR_DIMS, "an array cannot have %d dimensions", dimensions);
    REQUIRE(order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN, MPI_ERR_ARG, "%d is no order", order);
    return MPI_SUCCESS;
}

int PMPI_Type_create_subarray(int dimensions, const int *sizes, const int *lengths,
                              const int *starts, int order, MPI_Datatype datatype,
                              MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    TRY(check_array(dimensions, order));
    for (int i = 0; i < dimensions; i++)
        REQUIRE(lengths[i] >= 0 && starts[i] >= 0 && (int64_t)starts[i] + lengths[i] <= sizes[i],
                MPI_ERR_ARG, "%d items from %d do not lie within the %d of dimension %d", lengths[i],
                starts[i], sizes[i], i);
    Type *type = retain_type(old);
    for (int step = 0; step < dimensions; step++) {
        int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        type = along_axis(type, sizes[i], starts[i], lengths[i], (int64_t)sizes[i] + 1);
    }
    record_ints(type, 1, &dimensions);
    record_ints(type, dimensions, sizes);
    record_ints(type, dimensions, lengths);
    record_ints(type, dimensions, starts);
    record_ints(type, 1, &order);
    return publish_type(type, MPI_COMBINER_SUBARRAY, old, made);
}

int PMPI_Type_create_darray(int size, int rank, int dimensions, const int *sizes,
                            const int *distributions, const int *lengths, const int *processes,
                            int order, MPI_Datatype datatype, MPI_Datatype *made) {
    ENTER_TYPE(old, datatype);
    TRY(check_array(dimensions, order));
    REQUIRE(rank >= 0 && rank < size, MPI_ERR_RANK, "there is no rank %d of %d", rank, size);
    for (int i = 0; i < dimensions; i++)
        REQUIRE(sizes[i] > 0 && processes[i] > 0 &&
                    (lengths[i] > 0 || distributions[i] == MPI_DISTRIBUTE_NONE),
                MPI_ERR_ARG, "dimension %d has a size, a block or processes below 1", i);
    Type *type = retain_type(old);
    for (int step = 0; step < dimensions; step++) {
        int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        /* The grid of processes is in C's order, whatever the array's is. */
        int coordinate = rank;
        for (int later = i + 1; later < dimensions; later++) coordinate /= processes[later];
        coordinate %= processes[i];
        int length = distributions[i] == MPI_DISTRIBUTE_NONE     ? sizes[i]
                     : lengths[i] != MPI_DISTRIBUTE_DFLT_DARG    ? lengths[i]
                     : distributions[i] == MPI_DISTRIBUTE_CYCLIC ? 1
                                                                 : (sizes[i] - 1) / processes[i] + 1;
        type = along_axis(type, sizes[i], (int64_t)coordinate * length, length,
                          (int64_t)length * processes[i]);
    }
    record_ints(type, 3, (int[]){size, rank, dimensions});
    record_ints(type, dimensions, sizes);
    record_ints(type, dimensions, distributions);
    record_ints(type, dimensions, lengths);
    record_ints(type, dimensions, processes);
    record_ints(type, 1, &order);
    return publish_type(type, MPI_COMBINER_DARRAY, old, made);
}
