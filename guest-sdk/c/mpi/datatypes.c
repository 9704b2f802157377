/* The predefined datatypes, the layout of derived ones, and what a program can ask of either. */

enum { FIRST_DATATYPE = 0x200, DATATYPE_HANDLES = 0x100 };

static Type *predefined_types[DATATYPE_HANDLES];

static Type *predefined(MPI_Datatype handle) {
    return predefined_types[(uintptr_t)handle - FIRST_DATATYPE];
}

static bool is_predefined(const Type *type) { return type->recipe.combiner == MPI_COMBINER_NAMED; }

static int64_t extent_of(const Type *type) { return type->ub - type->lb; }

/* Whether so many items lie in order and without gaps. */
static bool is_dense(const Type *type, size_t count) {
    return type->is_run && (count <= 1 || extent_of(type) == type->size);
}

static Type *retain_type(Type *type) {
    type->references++;
    return type;
}

static void release_type(Type *type) {
    if (--type->references) return;
    for (int i = 0; i < type->block_count; i++) release_type(type->blocks[i].type);
    for (int i = 0; i < type->recipe.type_count; i++) release_type(type->recipe.types[i]);
    free(type->blocks);
    free(type->recipe.ints);
    free(type->recipe.addresses);
    free(type->recipe.types);
    free(type->name);
    discard(type);
}

/* The least and the greatest of some offsets. */
typedef struct {
    bool has_low, has_high;
    int64_t low, high;
} Bounds;

static void lower(Bounds *bounds, int64_t to) {
    bounds->low = bounds->has_low ? MIN(bounds->low, to) : to;
    bounds->has_low = true;
}

static void heighten(Bounds *bounds, int64_t to) {
    bounds->high = bounds->has_high ? MAX(bounds->high, to) : to;
    bounds->has_high = true;
}

/* Makes a type of these blocks, whose memory it takes over. */
static Type *lay_out(Block *blocks, int block_count, int repeats, int64_t stride) {
    Type *type = allocate(sizeof *type);
    *type = (Type){TYPE, 1, (MPI_Datatype)type, block_count, repeats, blocks, stride,
                   .alignment = 1, .is_run = true};
    Bounds data = {0}, natural = {0}, marked = {0};
    int64_t run_end = 0, repeated = (int64_t)(repeats - 1) * stride;
    for (Block *block = blocks; block < blocks + block_count; block++) {
        const Type *part = retain_type(block->type);
        if (!block->count || !repeats) continue;
        int64_t span = (block->count - 1) * extent_of(part);
        int64_t first = block->offset + MIN(span, 0) + MIN(repeated, 0);
        int64_t last = block->offset + MAX(span, 0) + MAX(repeated, 0);
        if (part->marks_lb) lower(&marked, first + part->lb);
        if (part->marks_ub) heighten(&marked, last + part->ub);
        if (!part->size && !part->marks_lb && !part->marks_ub) continue;
        lower(&natural, first + part->lb);
        heighten(&natural, last + part->ub);
        if (!part->size) continue;
        lower(&data, first + part->true_lb);
        heighten(&data, last + part->true_ub);

        int64_t start = block->offset + part->true_lb;
        type->is_run &= is_dense(part, block->count) && (!type->size || start == run_end);
        run_end = start + block->count * part->size;
        type->element = !type->size || type->element == part->element ? part->element : NULL;
        type->alignment = MAX(type->alignment, part->alignment);
        type->size += block->count * part->size;
        type->basic_count += block->count * part->basic_count;
    }
    type->is_run &= repeats <= 1 || !type->size || stride == type->size;
    type->size *= repeats;
    type->basic_count *= repeats;
    type->true_lb = data.low;
    type->true_ub = data.high;
    type->lb = (type->marks_lb = marked.has_low) ? marked.low : natural.low;
    type->ub = (type->marks_ub = marked.has_high) ? marked.high : natural.high;
    return type;
}

/* Pads a type as a compiler pads a struct. */
static Type *padded(Type *type) {
    int64_t excess = extent_of(type) % type->alignment;
    if (excess > 0 && !type->marks_ub) type->ub += type->alignment - excess;
    return type;
}

static Type *define_type(MPI_Datatype handle, const char *name, Number number, Type *type) {
    type->handle = handle;
    type->is_committed = true;
    type->element = type;
    type->number = number;
    type->recipe.combiner = MPI_COMBINER_NAMED;
    type->name = strdup(name);
    return predefined_types[(uintptr_t)handle - FIRST_DATATYPE] = type;
}

static Type *basic_type(int size, int alignment) {
    Type type = {TYPE, 1, .size = size, .basic_count = size > 0, .ub = size, .true_ub = size,
                 .alignment = alignment, .is_run = true};
    return duplicate(&type, sizeof type);
}

static Type *pair_type(MPI_Datatype value, MPI_Datatype position) {
    Type *first = predefined(value), *second = predefined(position);
    Block blocks[] = {{0, 1, first}, {MAX(first->size, second->alignment), 1, second}};
    return padded(lay_out(duplicate(blocks, sizeof blocks), 2, 1, 0));
}

static void define_types(void) {
#define BASIC(name, type, number) \
    define_type(MPI_##name, "MPI_" #name, number, basic_type(sizeof(type), _Alignof(type)))
#define PAIR(name, value, position, number) \
    define_type(MPI_##name, "MPI_" #name, number, pair_type(MPI_##value, MPI_##position))
    BASIC(CHAR, char, I8);
    BASIC(SIGNED_CHAR, char, I8);
    BASIC(UNSIGNED_CHAR, char, U8);
    BASIC(BYTE, char, U8);
    BASIC(PACKED, char, OPAQUE);
    BASIC(WCHAR, wchar_t, I32);
    BASIC(SHORT, short, I16);
    BASIC(UNSIGNED_SHORT, short, U16);
    BASIC(INT, int, I32);
    BASIC(UNSIGNED, int, U32);
    BASIC(LONG, long, I32);
    BASIC(UNSIGNED_LONG, long, U32);
    BASIC(LONG_LONG_INT, long long, I64);
    BASIC(UNSIGNED_LONG_LONG, long long, U64);
    BASIC(INT8_T, int8_t, I8);
    BASIC(UINT8_T, uint8_t, U8);
    BASIC(INT16_T, int16_t, I16);
    BASIC(UINT16_T, uint16_t, U16);
    BASIC(INT32_T, int32_t, I32);
    BASIC(UINT32_T, uint32_t, U32);
    BASIC(INT64_T, int64_t, I64);
    BASIC(UINT64_T, uint64_t, U64);
    BASIC(AINT, MPI_Aint, I32);
    BASIC(COUNT, MPI_Count, I64);
    BASIC(OFFSET, MPI_Offset, I64);
    BASIC(FLOAT, float, F32);
    BASIC(DOUBLE, double, F64);
    BASIC(LONG_DOUBLE, long double, F128);
    BASIC(C_BOOL, bool, U8);
    BASIC(CXX_BOOL, bool, U8);
    BASIC(C_COMPLEX, float complex, C32);
    BASIC(C_DOUBLE_COMPLEX, double complex, C64);
    BASIC(C_LONG_DOUBLE_COMPLEX, long double complex, C128);
    BASIC(CXX_FLOAT_COMPLEX, float complex, C32);
    BASIC(CXX_DOUBLE_COMPLEX, double complex, C64);
    BASIC(CXX_LONG_DOUBLE_COMPLEX, long double complex, C128);
    BASIC(CHARACTER, char, I8);
    BASIC(LOGICAL, int, I32);
    BASIC(LOGICAL1, int8_t, I8);
    BASIC(LOGICAL2, int16_t, I16);
    BASIC(LOGICAL4, int32_t, I32);
    BASIC(LOGICAL8, int64_t, I64);
    BASIC(INTEGER, int, I32);
    BASIC(INTEGER1, int8_t, I8);
    BASIC(INTEGER2, int16_t, I16);
    BASIC(INTEGER4, int32_t, I32);
    BASIC(INTEGER8, int64_t, I64);
    BASIC(INTEGER16, __int128, OPAQUE);
    BASIC(REAL, float, F32);
    BASIC(REAL4, float, F32);
    BASIC(REAL8, double, F64);
    BASIC(REAL16, long double, F128);
    BASIC(DOUBLE_PRECISION, double, F64);
    BASIC(COMPLEX, float complex, C32);
    BASIC(COMPLEX8, float complex, C32);
    BASIC(COMPLEX16, double complex, C64);
    BASIC(COMPLEX32, long double complex, C128);
    BASIC(DOUBLE_COMPLEX, double complex, C64);
    PAIR(SHORT_INT, SHORT, INT, I16_AT);
    PAIR(2INT, INT, INT, I32_AT);
    PAIR(LONG_INT, LONG, INT, I32_AT);
    PAIR(FLOAT_INT, FLOAT, INT, F32_AT);
    PAIR(DOUBLE_INT, DOUBLE, INT, F64_AT);
    PAIR(LONG_DOUBLE_INT, LONG_DOUBLE, INT, F128_AT);
    PAIR(2INTEGER, INTEGER, INTEGER, I32_AT);
    PAIR(2REAL, REAL, REAL, F32_AT_F32);
    PAIR(2DOUBLE_PRECISION, DOUBLE_PRECISION, DOUBLE_PRECISION, F64_AT_F64);
    define_type(MPI_LB, "MPI_LB", OPAQUE, basic_type(0, 1))->marks_lb = true;
    define_type(MPI_UB, "MPI_UB", OPAQUE, basic_type(0, 1))->marks_ub = true;
}

static int find_type(MPI_Datatype handle, Type **type) {
    bool is_named = (uintptr_t)handle - FIRST_DATATYPE < DATATYPE_HANDLES;
    *type = is_named ? predefined(handle) : is_a(TYPE, handle) ? (Type *)handle : NULL;
    REQUIRE(*type, MPI_ERR_TYPE, "the datatype is null, freed or not valid");
    return MPI_SUCCESS;
}

static int find_buffer(const void *address, int count, MPI_Datatype datatype, Buffer *buffer) {
    NOT_NEGATIVE(count);
    FIND_TYPE(type, !count && datatype == MPI_DATATYPE_NULL ? MPI_BYTE : datatype);
    REQUIRE(type->is_committed, MPI_ERR_TYPE, "the datatype lacks its MPI_Type_commit");
    if (count && type->size) {
        REQUIRE(address != MPI_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE cannot stand here");
        REQUIRE(address || type->true_lb, MPI_ERR_BUFFER, "the buffer is a null pointer");
        uint64_t memory = (uint64_t)__builtin_wasm_memory_size(0) << 16;
        uint64_t start = is_dense(type, count) ? (uintptr_t)((uintptr_t)address + type->true_lb) : 0;
        REQUIRE(type->size <= UINT32_MAX && (is_dense(type, count) ? start + count * type->size <= memory
                                                                   : count * type->size <= UINT32_MAX),
                MPI_ERR_COUNT, "%d items of %lld bytes reach past the end of memory", count, type->size);
    }
    *buffer = (Buffer){(uintptr_t)address, count, type};
    return MPI_SUCCESS;
}

static size_t size_of(Buffer buffer) { return buffer.count * (size_t)buffer.type->size; }

static Buffer bytes_at(const void *address, size_t count) {
    return (Buffer){(uintptr_t)address, count, predefined(MPI_BYTE)};
}

static int as_int(int64_t count) { return count <= INT_MAX ? (int)count : MPI_UNDEFINED; }

#define ENTER_TYPE(name, handle) \
    ENTER();                     \
    FIND_TYPE(name, handle)

int PMPI_Type_commit(MPI_Datatype *handle) {
    ENTER_TYPE(type, *handle);
    type->is_committed = true;
    return MPI_SUCCESS;
}

int PMPI_Type_free(MPI_Datatype *handle) {
    ENTER_TYPE(type, *handle);
    REQUIRE(!is_predefined(type), MPI_ERR_TYPE, "%s is predefined", type->name);
    TRY(delete_attributes(TYPE, *handle, &type->attributes));
    release_type(type);
    *handle = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

int PMPI_Type_size_x(MPI_Datatype handle, MPI_Count *size) {
    ENTER_TYPE(type, handle);
    *size = type->size;
    return MPI_SUCCESS;
}

int PMPI_Type_size(MPI_Datatype handle, int *size) {
    ENTER_TYPE(type, handle);
    *size = as_int(type->size);
    return MPI_SUCCESS;
}

#define GET_BOUNDS(name, number, low, high)                            \
    int PMPI_##name(MPI_Datatype handle, number *lb, number *extent) { \
        ENTER_TYPE(type, handle);                                      \
        int64_t span = type->high - type->low;                         \
        *lb = (number)type->low;                                       \
        *extent = (number)span == span ? (number)span : MPI_UNDEFINED; \
        return MPI_SUCCESS;                                            \
    }
GET_BOUNDS(Type_get_extent, MPI_Aint, lb, ub)
GET_BOUNDS(Type_get_extent_x, MPI_Count, lb, ub)
GET_BOUNDS(Type_get_true_extent, MPI_Aint, true_lb, true_ub)
GET_BOUNDS(Type_get_true_extent_x, MPI_Count, true_lb, true_ub)

#define GET_OFFSET(name, expression)                         \
    int PMPI_##name(MPI_Datatype handle, MPI_Aint *offset) { \
        ENTER_TYPE(type, handle);                            \
        *offset = (MPI_Aint)(expression);                    \
        return MPI_SUCCESS;                                  \
    }
GET_OFFSET(Type_extent, extent_of(type))
GET_OFFSET(Type_lb, type->lb)
GET_OFFSET(Type_ub, type->ub)

int PMPI_Type_get_envelope(MPI_Datatype handle, int *ints, int *addresses, int *types,
                           int *combiner) {
    ENTER_TYPE(type, handle);
    *ints = type->recipe.int_count;
    *addresses = type->recipe.address_count;
    *types = type->recipe.type_count;
    *combiner = type->recipe.combiner;
    return MPI_SUCCESS;
}

int PMPI_Type_get_contents(MPI_Datatype handle, int int_room, int address_room, int type_room,
                           int *ints, MPI_Aint *addresses, MPI_Datatype *types) {
    ENTER_TYPE(type, handle);
    const Recipe *recipe = &type->recipe;
    REQUIRE(!is_predefined(type), MPI_ERR_TYPE, "%s is predefined", type->name);
    REQUIRE(int_room >= recipe->int_count && address_room >= recipe->address_count &&
                type_room >= recipe->type_count,
            MPI_ERR_ARG, "the arrays are shorter than MPI_Type_get_envelope says");
    memcpy(ints, recipe->ints, recipe->int_count * sizeof *ints);
    memcpy(addresses, recipe->addresses, recipe->address_count * sizeof *addresses);
    for (int i = 0; i < recipe->type_count; i++) types[i] = retain_type(recipe->types[i])->handle;
    return MPI_SUCCESS;
}

int PMPI_Type_set_name(MPI_Datatype handle, const char *name) {
    ENTER_TYPE(type, handle);
    free(type->name);
    type->name = strndup(name, MPI_MAX_OBJECT_NAME - 1);
    return MPI_SUCCESS;
}

int PMPI_Type_get_name(MPI_Datatype handle, char *name, int *length) {
    ENTER_TYPE(type, handle);
    *length = sprintf(name, "%s", type->name ? type->name : "");
    return MPI_SUCCESS;
}

int PMPI_Type_match_size(int class, int size, MPI_Datatype *handle) {
    ENTER();
    static const MPI_Datatype candidates[][4] = {
        {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8},
        {MPI_REAL4, MPI_REAL8, MPI_REAL16},
        {MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32},
    };
    unsigned row = (unsigned)class - MPI_TYPECLASS_INTEGER;
    for (int i = 0; row < 3 && i < 4 && (*handle = candidates[row][i]); i++)
        if (predefined(*handle)->size == size) return MPI_SUCCESS;
    return raise_error(MPI_ERR_ARG, "no type of class %d has %d bytes", class, size);
}

int PMPI_Type_set_attr(MPI_Datatype handle, int key, void *value) {
    ENTER_TYPE(type, handle);
    return set_attribute(TYPE, handle, &type->attributes, key, value);
}

int PMPI_Type_get_attr(MPI_Datatype handle, int key, void *value, int *flag) {
    ENTER_TYPE(type, handle);
    return get_attribute(TYPE, type->attributes, key, value, flag);
}

int PMPI_Type_delete_attr(MPI_Datatype handle, int key) {
    ENTER_TYPE(type, handle);
    return delete_attribute(TYPE, handle, &type->attributes, key);
}

int PMPI_Get_address(const void *location, MPI_Aint *address) {
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

SYNONYM(Address, Get_address);

MPI_Aint PMPI_Aint_add(MPI_Aint base, MPI_Aint offset) { return (uintptr_t)base + offset; }

MPI_Aint PMPI_Aint_diff(MPI_Aint to, MPI_Aint from) { return (uintptr_t)to - from; }
