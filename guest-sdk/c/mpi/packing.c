/* Copies between a buffer and its packed form, which is its data in order and without gaps. */

typedef struct {
    char *packed;
    size_t left;
    bool unpacks;
    /* Whether the packed form is "external32", in which numbers are big-endian. */
    bool is_external;
} Cursor;

static inline void copy_run(Cursor *cursor, uintptr_t address, size_t bytes) {
    bytes = MIN(bytes, cursor->left);
    char *to = cursor->unpacks ? (char *)address : cursor->packed;
    const char *from = cursor->unpacks ? cursor->packed : (char *)address;
    /* A column of a matrix is the usual case, and a copy of unknown length is a call. */
    if (bytes == 8) memcpy(to, from, 8);
    else if (bytes == 4) memcpy(to, from, 4);
    else memmove(to, from, bytes);
    cursor->packed += bytes;
    cursor->left -= bytes;
}

static void copy_reversed(Cursor *cursor, uintptr_t address, size_t bytes, const Type *basic) {
    size_t width = basic->alignment;
    for (size_t at = 0; at < bytes; at++)
        copy_run(cursor, address + at - at % width + (width - 1 - at % width), 1);
}

static void walk(Cursor *cursor, const Type *type, size_t count, uintptr_t address) {
    if (cursor->is_external && !type->blocks)
        return copy_reversed(cursor, address, count * (size_t)type->size, type);
    if (!cursor->is_external && is_dense(type, count))
        return copy_run(cursor, address + (uintptr_t)type->true_lb, count * (size_t)type->size);
    const Block *end = type->blocks + type->block_count;
    for (; type->size && count && cursor->left; count--, address += (uintptr_t)extent_of(type)) {
        uintptr_t start = address;
        for (int repeat = 0; repeat < type->repeats; repeat++, start += (uintptr_t)type->stride)
            for (const Block *block = type->blocks; block < end; block++)
                walk(cursor, block->type, block->count, start + (uintptr_t)block->offset);
    }
}

static void pack(Buffer from, void *to) {
    walk(&(Cursor){to, size_of(from)}, from.type, from.count, from.address);
}

static void unpack(const void *from, size_t bytes, Buffer to) {
    walk(&(Cursor){(char *)from, bytes, .unpacks = true}, to.type, to.count, to.address);
}

/* Where a buffer's data lies if it is packed as it is, and otherwise null. */
static char *dense_data(Buffer buffer) {
    bool is_packed = is_dense(buffer.type, buffer.count);
    return is_packed ? (char *)(buffer.address + (uintptr_t)buffer.type->true_lb) : NULL;
}

/* Copies a buffer to or from `position` among `size` packed bytes, and advances that. */
static int copy_at(Buffer buffer, Cursor cursor, int64_t size, int64_t position, MPI_Aint *end) {
    cursor.left = size_of(buffer);
    REQUIRE(position >= 0 && position + cursor.left <= size, MPI_ERR_TRUNCATE,
            "%zu bytes at position %lld do not fit in a buffer of %lld", cursor.left, position, size);
    cursor.packed += position;
    *end = (MPI_Aint)(position + cursor.left);
    walk(&cursor, buffer.type, buffer.count, buffer.address);
    return MPI_SUCCESS;
}

static int copy_native(Buffer buffer, Cursor cursor, int size, int *position) {
    MPI_Aint end;
    TRY(copy_at(buffer, cursor, size, *position, &end));
    *position = (int)end;
    return MPI_SUCCESS;
}

int PMPI_Pack(const void *data, int count, MPI_Datatype datatype, void *packed, int size,
              int *position, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    FIND_BUFFER(buffer, data, count, datatype);
    return copy_native(buffer, (Cursor){packed}, size, position);
}

int PMPI_Unpack(const void *packed, int size, int *position, void *data, int count,
                MPI_Datatype datatype, MPI_Comm handle) {
    ENTER_COMM(comm, handle);
    FIND_BUFFER(buffer, data, count, datatype);
    return copy_native(buffer, (Cursor){(char *)packed, .unpacks = true}, size, position);
}

int PMPI_Pack_size(int count, MPI_Datatype datatype, MPI_Comm handle, int *size) {
    ENTER_COMM(comm, handle);
    FIND_TYPE(type, datatype);
    NOT_NEGATIVE(count);
    *size = as_int(count * type->size);
    return MPI_SUCCESS;
}

/* Every basic type but this one has its size of external32 in a guest. */
static bool holds_addresses(const Type *type) {
    for (int i = 0; i < type->block_count; i++)
        if (holds_addresses(type->blocks[i].type)) return true;
    return type->handle == MPI_AINT;
}

static int check_external(const char *representation, const Type *type) {
    REQUIRE(!strcmp(representation, "external32"), MPI_ERR_UNSUPPORTED_DATAREP,
            "the representation is `%s`, and not `external32`", representation);
    REQUIRE(!holds_addresses(type), MPI_ERR_TYPE, "MPI_AINT has 32 bits here: use MPI_INT64_T");
    return MPI_SUCCESS;
}

int PMPI_Pack_external(const char *representation, const void *data, int count,
                       MPI_Datatype datatype, void *packed, MPI_Aint size, MPI_Aint *position) {
    ENTER();
    FIND_BUFFER(buffer, data, count, datatype);
    TRY(check_external(representation, buffer.type));
    return copy_at(buffer, (Cursor){packed, .is_external = true}, size, *position, position);
}

int PMPI_Unpack_external(const char *representation, const void *packed, MPI_Aint size,
                         MPI_Aint *position, void *data, int count, MPI_Datatype datatype) {
    ENTER();
    FIND_BUFFER(buffer, data, count, datatype);
    TRY(check_external(representation, buffer.type));
    Cursor cursor = {(char *)packed, .unpacks = true, .is_external = true};
    return copy_at(buffer, cursor, size, *position, position);
}

int PMPI_Pack_external_size(const char *representation, int count, MPI_Datatype datatype,
                            MPI_Aint *size) {
    ENTER_TYPE(type, datatype);
    NOT_NEGATIVE(count);
    TRY(check_external(representation, type));
    *size = as_int(count * type->size);
    return MPI_SUCCESS;
}
